"""FastAPI as in a tutorial."""

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from shared import PORT

import attnserve

app, model = FastAPI(), attnserve.load("imdb-rnn", device="cpu")


class Body(BaseModel):
    text: str


@app.post("/classify")
def classify(body: Body):
    return model.classify(body.text).to_dict()


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=PORT)
