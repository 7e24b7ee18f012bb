"""What the labelling page calls, as one of its tabs would."""

import shlex


class Tab:
    """`state` is the last that it was sent."""

    def __init__(self, page, name="one"):
        self.page, self.name = page, name
        self.poll()

    def poll(self):
        self.state = self.get("/state")
        return self.state

    def get(self, path, **asked):
        return self.page.get(path, params={"tab": self.name, **asked}).raise_for_status().json()

    def send(self, path, number=None, **body):
        """Returns the message of a refusal, or else None."""
        asked = {"tab": self.name} | ({"number": number} if number else {})
        reply = self.page.post(path, params=asked, json=body)
        if reply.status_code == 409:
            return reply.text
        self.state = reply.raise_for_status().json() or self.state
        return None

    @property
    def text(self):
        return self.state["current"] and self.state["current"]["text"]

    def offer(self, *answers, text=None, number=None):
        """A label, a list or None for each question. With none at all, the text is skipped."""
        text = text or self.state["current"]
        given = {at: [x] if isinstance(x, str) else x for at, x in enumerate(answers)}
        seen = dict(enumerate(text["answers"]))
        return self.send("/answer", number, row=text["row"], answers=given, seen=seen)

    def answer(self, *answers, text=None):
        """Returns the text."""
        text = text or self.state["current"]
        assert self.offer(*answers, text=text) is None
        return text["text"]

    def label(self, count, truth):
        return [self.answer(truth[self.text]) for _ in range(count)]

    def edit_class(self, old, new, **more):
        assert self.send("/class", old=old, new=new, **more) is None

    def classes(self, question=0):
        return {x["label"]: x["count"] for x in self.state["questions"][question]["classes"]}

    def listed(self, **asked):
        return self.get("/answers", **asked)["rows"]

    def commands(self):
        """Each without the program's name."""
        return [shlex.split(step["command"])[1:] for step in self.state["steps"]]
