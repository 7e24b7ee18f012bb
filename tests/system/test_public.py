import inspect
import subprocess
import sys
from dataclasses import fields
from typing import get_type_hints

import pytest

import attnserve
from attnserve._inbox.options import InboxKeywords, InboxOptions
from attnserve._system.wording import with_keywords
from attnserve._train.options import TrainingKeywords, TrainingOptions
from attnserve.service._create_app import ServiceKeywords
from attnserve.service._settings import Settings
from attnserve.sklearn import TextClassifier
from tests.helpers import ROOT, refusal, tickets

FUNCTIONS = [x for x in map(vars(attnserve).get, attnserve.__all__) if inspect.isfunction(x)]


def test_the_typed_keywords_are_the_declared_options():
    training, inbox = ({x.name: x.type for x in fields(y)} for y in (TrainingOptions, InboxOptions))
    assert get_type_hints(TrainingKeywords) == training
    del inbox["questions"], inbox["group_column"]
    assert get_type_hints(InboxKeywords) == inbox
    assert {*get_type_hints(ServiceKeywords), "models", "mount"} == {*Settings.model_fields}
    defaults = {x.name: x.default for x in fields(TrainingOptions)}
    assert TextClassifier().get_params().items() <= defaults.items()
    of_files = {"label_column", "label_separator", "group_column", "questions", "rename", "remove"}
    of_files |= {"encoding", "separator", "header", "sheet", "resume"}
    assert defaults.keys() - TextClassifier().get_params().keys() == of_files


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_misspelt_keyword_gets_the_nearest(function):
    with pytest.raises(
        attnserve.AttnserveError, match=r"'devise'\. Did you mean 'device'"
    ) as error:
        function(devise="cpu")
    assert isinstance(error.value, TypeError)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Add --base auto.", "Add `base='auto'`."),
        ("Give --target-accuracy 0.85, or rows.", "Give `target_accuracy=0.85`, or rows."),
        (
            "The rows' --dev file isn't --multi-label.",
            "The rows' `dev` file isn't `multi_label=True`.",
        ),
        ("Add --header or --no-header.", "Add `header=True` or `header=False`."),
        ("Give --question a --question b:under=a.", "Give `questions=['a', 'b:under=a']`."),
        ("Give --rename 'a --b=c'.", "Give `rename='a --b=c'`."),
        ("""It has 'use --base' and "it's --dev", so run `attnserve serve --llm`.""", None),
    ],
)
def test_a_flag_becomes_a_keyword_but_not_in_a_users_text_or_a_command(message, expected):
    parameters = inspect.signature(attnserve.train).parameters
    assert with_keywords(parameters, message) == (expected or message)


def test_python_names_the_keyword_and_the_command_the_flag(tmp_path):
    with pytest.raises(attnserve.AttnserveError, match="`whole_base=True` needs"):
        attnserve.train(tickets(9), whole_base=True)
    assert "--whole-base needs" in refusal("train", "--whole-base", "--out", tmp_path / "m.onnx")


def test_a_model_is_trained_taught_and_calibrated_without_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = tickets(90)
    model = attnserve.train(rows, dev=[*tickets(30, 1), ("zebras graze", "other")], epochs=1)
    assert any("Only `dev` has these labels" in warning for warning in model.warnings)
    taught = attnserve.teach(model, rename={"login": "account"})
    last = attnserve.calibrate(taught, tickets(60, 2))
    assert (model.path, model.checkpoint, taught.path, last.path) == (None,) * 4
    assert not list(tmp_path.iterdir())
    saved = attnserve.load(last.save("new/tickets.onnx"))
    assert (saved.name, saved.version) == ("tickets", last.version)
    assert saved.classify("my password").label == "account"
    with pytest.raises(attnserve.AttnserveError, match=r"path must end in \.onnx"):
        model.save("tickets.pkl")


def test_the_version_has_one_source():
    shown = subprocess.check_output([sys.executable, "-m", "attnserve", "--version"], text=True)
    assert shown.split() == ["attnserve", attnserve.__version__]
    assert f"\n## {attnserve.__version__}" in (ROOT / "CHANGELOG.md").read_text("utf-8")
