import enum
import pickle
import tempfile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer

import attnserve
from attnserve.sklearn import TextClassifier
from tests.helpers import CUES, off_topic, tagged, tickets

X, Y = map(list, zip(*tickets(180), strict=True))
CLEAR = [f"my {words[0]} today" for words in CUES.values()]
Queue = enum.Enum("Queue", list(CUES))


@pytest.fixture(scope="module")
def fitted():
    return TextClassifier(epochs=2).fit(X, Y)


def test_it_works_in_a_pipeline_and_a_search_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pipeline = make_pipeline(FunctionTransformer(np.char.upper), TextClassifier(epochs=1))
    assert is_classifier(pipeline)
    assert min(cross_val_score(pipeline, X, Y, cv=2)) > 0.9
    grid = {"textclassifier__arch": ["textrnn-att", "mixed-attention"]}
    split = [(range(120), range(120, 180))]
    search = GridSearchCV(pipeline, grid, cv=split, scoring="neg_log_loss", error_score="raise")
    assert list(search.fit(X, Y).predict(CLEAR)) == list(CUES)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_it_answers_as_its_model_does_which_was_judged_on_one_fold(fitted, tmp_path):
    model = attnserve.load(fitted.model_.save(tmp_path / "m.onnx"))
    for text, row in zip(X[:9], fitted.predict_proba(X[:9]), strict=True):
        scores = {x.label: x.score for x in model.classify(text).scores}
        assert dict(zip(fitted.classes_, row, strict=True)) == pytest.approx(scores, abs=1e-3)
    assert (fitted.model_.verdict.rows, fitted.model_.rows) == (36, 180)
    assert model.classify("zebras graze").familiarity is not None
    assert list(pickle.loads(pickle.dumps(fitted)).predict(CLEAR)) == list(CUES)


@pytest.mark.parametrize(
    "labels",
    [(10, 2, -1), ("Bug", "bug", ""), ('["a", "b"]', "#0", 1.5), tuple(Queue)],
    ids=["numbers", "alike", "mixed", "enums"],
)
def test_labels_of_any_type_come_back_as_they_were(labels):
    y = pd.Series(list(map(dict(zip(CUES, labels, strict=True)).get, Y)), dtype=object)
    estimator = TextClassifier(epochs=1).fit(pd.Series(X), y)
    assert estimator.predict(CLEAR).tolist() == list(labels)
    assert estimator.classes_[estimator.predict_proba(CLEAR).argmax(1)].tolist() == list(labels)


def test_a_blank_text_costs_only_its_own_row(fitted):
    texts = [CLEAR[2], " ", None, np.nan, CLEAR[1]]
    assert fitted.predict(texts)[[0, 4]].tolist() == ["shipping", "login"]
    assert fitted.predict_proba(pd.Series(texts))[1:4] == pytest.approx(np.full((3, 3), 1 / 3))
    assert fitted.predict([]).shape == (0,)


def test_off_topic_texts_get_the_abstain_label_from_the_named_columns():
    frame = pd.DataFrame([*tickets(150), *off_topic(60), (None, "login")], columns=["body", "y"])
    y = frame.pop("y").map({"billing": 3, "login": 2, "shipping": 1, "other": 0})
    frame.insert(0, "id", range(len(frame)))
    estimator = TextClassifier(epochs=4, abstain_label=0, text_column="body").fit(frame, y)
    new = pd.DataFrame({"body": [X[0], "who won the zebras match", ""], "id": 1})
    assert estimator.predict(new).tolist() == [3, 0, 0]
    scores = estimator.predict_proba(frame)
    assert 0 < scores[:, 0].min() < scores[:, 0].max() < 1
    assert scores.sum(1) == pytest.approx(1)
    with pytest.raises(attnserve.AttnserveError, match="no column 'body'"):
        estimator.predict(frame.to_numpy())


def test_several_labels_are_a_matrix():
    texts, labels = zip(*tagged(400), strict=True)
    y = MultiLabelBinarizer().fit_transform(labels)
    estimator = TextClassifier(multi_label=True, epochs=8).fit(texts, y)
    assert estimator.predict_proba(texts).shape == y.shape
    assert estimator.score(texts, y) > 0.9


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: TextClassifier(epoch=1), r"TextClassifier\(\) has no keyword 'epoch'.*'epochs'"),
        (lambda: TextClassifier().set_params(bse="auto"), "Did you mean 'base'"),
        (lambda: TextClassifier(whole_base=True).fit(X, Y), "`whole_base=True`.*`base='auto'`"),
        (lambda: TextClassifier(abstain_label="x").fit(X, Y), "abstain_label must be one of"),
        (lambda: TextClassifier().fit(X, Y[1:]), "X has 180 rows, and y has 179"),
        (lambda: TextClassifier().fit(X, [None, *Y[1:]]), "no label at position 0"),
        (lambda: TextClassifier().fit(X, [[0, 1]] * 180), "multi_label=True"),
        (lambda: TextClassifier().fit(np.eye(180), Y), "the texts themselves"),
        (lambda: TextClassifier().fit("a text", Y), "X must be a list"),
        (lambda: TextClassifier().fit(pd.DataFrame({"a": X, "b": Y}), Y), "text_column"),
        (lambda: TextClassifier().fit(np.c_[X, Y], Y), "text_column"),
    ],
)
def test_a_mistake_names_its_cause(call, cause):
    with pytest.raises(attnserve.AttnserveError, match=cause):
        call()


def test_a_clone_has_the_parameters_and_no_model(fitted):
    copy = clone(fitted)
    assert copy.get_params() == fitted.get_params()
    with pytest.raises(NotFittedError):
        copy.predict(CLEAR)
