"""The Python interface around a loaded model."""

import ast
import inspect
import multiprocessing
import pickle
import re
import shutil
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas
import pytest

import attnserve
from attnserve._runtime.card import Card
from tests.helpers import ROOT, random_checkpoint
from tests.servers import PATIENCE


def test_a_model_is_sent_to_another_process_without_its_file(trained, tmp_path):
    model = attnserve.load(shutil.copy(trained / "rnn.onnx", tmp_path / "gone.onnx"))
    (tmp_path / "gone.onnx").unlink()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(model.explain, "my refund").result(PATIENCE) == model.explain(
            "my refund"
        )
    assert vars(pickle.loads(pickle.dumps(model))).keys() == vars(model).keys()


@pytest.mark.parametrize(
    "given",
    [{"top_k": 2.5}, {"top_k": "2"}, {"top_k": None}, {"phrases": 1.5}, {"target": ["billing"]}],
)
def test_an_argument_of_the_wrong_type_is_named(model, given):
    with pytest.raises(attnserve.AttnserveError, match=next(iter(given))):
        model.explain("my refund", **given)


def test_numpys_integers_count(model):
    assert len(model.classify("my refund", top_k=np.int64(2)).scores) == 2


def test_a_file_with_unknown_tokeniser_rules_is_refused():
    stored = random_checkpoint().card.to_json()
    with pytest.raises(attnserve.AttnserveError, match=r"tokeniser rules.*Upgrade") as refused:
        Card.from_json(stored | {"tokenizer": stored["tokenizer"] | {"rules": 99}}, "m.onnx")
    assert refused.value.code == "newer_format"


def test_every_error_code_is_in_the_manual():
    codes = {"invalid_input"}
    for folder in ("attnserve", "models", "export", "service"):
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Call) and ast.unparse(node.func) == "AttnserveError":
                    codes.update(
                        code.value for code in node.args[1:] if isinstance(code, ast.Constant)
                    )
    assert len(codes) > 20
    assert codes <= set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/server.md").read_text()))


def test_public_functions_document_their_parameters():
    public = [getattr(attnserve, name) for name in attnserve.__all__ if name != "create_app"]
    methods = [
        getattr(attnserve.Model, name) for name in ("classify", "classify_many", "explain", "save")
    ]
    for function in filter(inspect.isfunction, public + methods):
        described = " ".join(re.findall(r"^ {4}([\w, ]+):", inspect.getdoc(function), re.MULTILINE))
        assert set(inspect.signature(function).parameters) - {"self"} <= set(
            re.findall(r"\w+", described)
        )


@pytest.mark.parametrize("texts", [pandas.DataFrame({"text": ["a", "b"]}), {"text": ["a", "b"]}])
def test_a_table_is_not_taken_for_the_names_of_its_columns(model, texts):
    with pytest.raises(attnserve.AttnserveError, match=r'df\["text"\]'):
        model.classify_many(texts)
