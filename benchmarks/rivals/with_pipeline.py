"""A `transformers` pipeline behind FastAPI, as in a tutorial. Its reply has no explanation."""

import os

import torch
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from transformers import AutoModelForSequenceClassification, pipeline

torch.set_num_threads(1)  # it has one core
# The classifier layer is untrained, which changes nothing about the speed.
base, labels = os.environ["BASE"], int(os.environ["LABELS"])
model = AutoModelForSequenceClassification.from_pretrained(base, num_labels=labels)
app, classifier = FastAPI(), pipeline("text-classification", model, tokenizer=base, device="cpu")


class Body(BaseModel):
    text: str


@app.post("/classify")
def classify(body: Body):
    return classifier(body.text, top_k=5)


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(os.environ["PORT"]), access_log=False)
