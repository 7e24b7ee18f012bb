"""A few texts for checks on a model, whose file and checkpoint hold none of its own."""

from importlib.resources import files


def varied_texts() -> list[str]:
    """Of several fields and languages."""
    return files("attnserve._text").joinpath("sentences.txt").read_text("utf-8").splitlines()
