"""A scikit-learn estimator that takes raw texts. Needs the `train` extra."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from attnserve._data.classes import Classes
from attnserve._data.examples import Data
from attnserve._data.labelled import is_read_as_written
from attnserve._data.memory import is_data_frame, plain_cell
from attnserve._data.options import Columns
from attnserve._data.profile import fold_label
from attnserve._data.table import cell_text, text_in
from attnserve._data.unlabelled import Unlabelled
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._evaluate.predictions import outputs_for
from attnserve._model import Model
from attnserve._runtime.decision import Answers
from attnserve._runtime.session import Device
from attnserve._system.arguments import user_errors, wrong_argument
from attnserve._system.public import check_keywords, public, reworded_errors
from attnserve._system.reporter import LoudReporter, Reporter
from attnserve._text.tokenizer import is_blank
from attnserve._train.options import Arch, Cell, TrainingOptions
from attnserve._train.training import TrainedModel, train, trained

with user_errors():
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.validation import check_is_fitted

__all__ = ["TextClassifier"]


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """An attnserve model for pipelines, `cross_val_score` and `GridSearchCV`. It leaves no file.

    The parameters are the keywords of `attnserve.train`. Those that describe a file are left out.

    `X` is a list, an array or a Series of texts, or a DataFrame with `text_column`. `y` has labels
    of any type. With `multi_label=True`, it is a matrix of 0 and 1, with a column for each label.

    `predict` gives every text its best label, and a blank text the commonest one. With
    `abstain_label`, which must be in `y`, it gives that label wherever the model abstains. That
    label's probability then says only how often it was right on held-out rows.

    `fit` holds out one fold to calibrate the scores, where `train` cross-validates. So it trains
    fewer times, and `model_.verdict` rests on fewer rows.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        model_: The fitted `TrainedModel`, which explains its answers and can be saved. Its labels
            are strings, and any that would be taken for another get a number, as in "bug #2".
    """

    classes_: NDArray[Any]
    model_: TrainedModel

    @public()
    def __init__(
        self,
        *,
        base: str | Path | None = None,
        whole_base: bool = False,
        teacher: str | Path | Model | None = None,
        unlabelled: Unlabelled | None = None,
        classes: Classes | None = None,
        multi_label: bool = False,
        abstain_label: object = None,
        target_accuracy: float | None = None,
        dev: Data | None = None,
        text_column: Columns | None = None,
        seed: int = 0,
        device: Device = "auto",
        arch: Arch = "textrnn-att",
        cell: Cell | None = None,
        layers: int | None = None,
        bidirectional: bool | None = None,
        embedding_size: int | None = None,
        hidden_size: int | None = None,
        epochs: int | None = None,
    ) -> None:
        # scikit-learn wants each parameter stored as it is, under its own name.
        given = dict(locals())
        for name in given.keys() - {"self"}:
            setattr(self, name, given[name])

    def set_params(self, **parameters: object) -> Self:
        """Change parameters, as for any estimator."""
        check_keywords(type(self).__name__, parameters, self.get_params())
        super().set_params(**parameters)
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Train a new model on these texts and their labels."""
        parameters = self.get_params(deep=False)
        with reworded_errors(train):
            text_column = parameters.pop("text_column")
            if text_column is None and is_data_frame(X) and len(X.columns) == 1:
                text_column = list(X.columns)  # so that another column is never taken for it
            texts = _texts_in(X, text_column)
            classes, names, truth = (_label_columns if self.multi_label else _one_label)(y)
            if len(texts) != len(truth):
                raise AttnserveError(f"X has {len(texts):,} rows, and y has {len(truth):,}.")
            parameters["abstain_label"] = _name_of(self.abstain_label, classes, names)
            labels = [names[row] for row in truth]
            rows, options = list(zip(texts, labels, strict=True)), TrainingOptions(**parameters)
            self.model_ = trained(rows, None, options, LoudReporter(), cross_validate=False)
        self.classes_, self._names, self._text_column = classes, names.tolist(), text_column
        self._shares = truth.mean(0) if self.multi_label else np.bincount(truth) / len(truth)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Each text's calibrated probability of each of `classes_`."""
        return self._answered(X)[0]

    def predict(self, X: Any) -> NDArray[Any]:
        """Each text's label, or with several labels a text, a row of 0 and 1."""
        scores, chosen = self._answered(X)
        return chosen.astype(int) if self.model_.multi_label else self.classes_[scores.argmax(1)]

    def _answered(self, X: Any) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The scores, and which labels are given. Both are [texts, classes]."""
        check_is_fitted(self)
        model, texts = self.model_, _texts_in(X, self._text_column)
        scores = np.tile(self._shares, (len(texts), 1))
        chosen, abstains = np.zeros(scores.shape, bool), np.ones(len(texts), bool)
        if rows := [row for row, text in enumerate(texts) if not is_blank(text)]:
            answers = _answers(model, [texts[row] for row in rows])
            # [the model's labels, classes]. The two differ in order, and by any abstain label.
            places = np.array(model.labels, object)[:, None] == np.array(self._names, object)
            question, abstains[rows] = answers.question, answers.abstain.astype(bool)
            scores[rows] = np.exp(question.log_scores(answers.logits)) @ places
            chosen[rows] = question.chosen(answers.logits) @ places
        if model.abstain_label is not None:
            column = self._names.index(model.abstain_label)
            chosen[abstains], scores[:, column] = np.arange(len(self._names)) == column, 0
            shares = _off_topic_shares(model, abstains, scores.max(1))
            scores *= 1 if model.multi_label else ((1 - shares) / scores.sum(1))[:, None]
            scores[:, column] = shares
        elif not model.multi_label:
            scores /= scores.sum(1, keepdims=True)  # they are float32, whose sums are not exact
        return scores, chosen

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_label = self.multi_label
        return tags


def _answers(model: Model, texts: list[str]) -> Answers:
    predictor = model._predictor
    return predictor.card.answers(outputs_for(predictor, texts, Reporter()))[0]


def _off_topic_shares(
    model: TrainedModel, abstains: NDArray[np.bool_], best: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Among the held-out texts that it treated alike. The label that is given stays the best."""
    caught = missed = 0.5
    if found := model.verdict and model.verdict.abstentions:
        caught = (found.caught + 1) / (found.given_to_a_person * found.rows + 2)
        missed = (found.off_topic_rows - found.caught + 1) / (found.answered * found.rows + 2)
    level = best / (1 + best)  # with this share, it would tie with the best class
    return np.where(abstains, np.maximum(caught, 1.01 * level), np.minimum(missed, 0.99 * level))


def _texts_in(X: Any, text_column: Columns | None) -> list[str]:
    """One for each row. A gap is a blank text."""
    features = AttnserveError("X must hold the texts themselves. Put no vectoriser before this.")
    if hasattr(X, "toarray"):
        raise features
    if (cells := np.asarray(X, object)).ndim not in (1, 2):
        raise wrong_argument("X", "a list, an array, a Series or a DataFrame of texts", type(X))
    kinds = {type(plain_cell(cell)) for cell in cells.flat} - {type(None)}
    if kinds and not any(issubclass(kind, str) for kind in kinds):
        raise features
    if cells.ndim == 1:
        cells = cells[:, None]
    elif is_data_frame(X) or cells.shape[1] > 1:
        names = X.columns if is_data_frame(X) else range(1, cells.shape[1] + 1)
        cells = cells[:, _places_of(text_column, list(names))]
    return ["\n".join(filter(None, (text_in(plain_cell(x)) for x in row))) for row in cells]


def _places_of(text_column: Columns | None, columns: list[Any]) -> list[int]:
    """As for a file: by name, or else by a number from 1."""
    names = listed(list(map(str, columns)))
    if text_column is None:
        if len(columns) != 1:
            raise AttnserveError(
                f"X has the columns {names}. Choose among them with `text_column`."
            )
        return [0]
    places = dict(enumerate(range(len(columns)), 1)) | {x: at for at, x in enumerate(columns)}
    wanted: Any = text_column if isinstance(text_column, list | tuple) else [text_column]
    for name in (name for name in wanted if name not in places):
        raise AttnserveError(f"X has no column {quoted(name)} for its texts. It has {names}.")
    return [places[name] for name in wanted]


def _one_label(y: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The classes, their names in the model, and each row's class [rows]."""
    labels = np.asarray(y, object)
    if labels.shape[1:] == (1,):
        labels = labels[:, 0]
    if labels.ndim != 1 or any(isinstance(x, list | set | tuple) for x in labels):
        raise AttnserveError(
            "y must have one label for each text. For several, give a matrix of 0 and 1, as "
            "MultiLabelBinarizer makes, and `multi_label=True`."
        )
    for row in (row for row, label in enumerate(labels) if plain_cell(label) is None):
        raise AttnserveError(f"y has no label at position {row}. Give its text to `unlabelled`.")
    try:
        classes = np.array(ordered := sorted(set(labels)))
    except TypeError:  # such as enums, or numbers among strings
        classes = np.array(ordered := sorted(set(labels), key=repr), object)
    index = {label: at for at, label in enumerate(ordered)}
    return classes, _names_for(ordered), np.array([index[label] for label in labels], int)


def _label_columns(y: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The same for several labels a text, where each row has flags [rows, classes]."""
    flags = np.asarray(y.toarray() if hasattr(y, "toarray") else y, object)
    if flags.ndim != 2 or not np.isin(flags, (0, 1)).all():
        raise AttnserveError(
            "With `multi_label=True`, y must be a matrix of 0 and 1, as MultiLabelBinarizer makes."
        )
    classes = np.array(y.columns if is_data_frame(y) else range(flags.shape[1]))
    return classes, _names_for(list(classes)), flags.astype(bool)


def _names_for(classes: list[Any]) -> NDArray[Any]:
    """A class's own name is worth learning from, unless reading would change it or merge it."""
    names: dict[str, str] = {}  # by their folded form
    for number, label in enumerate(classes, 1):
        name = cell_text(plain_cell(label))
        name = name if is_read_as_written(name) else f"#{number}"
        while fold_label(name) in names:
            name += f" #{number}"
        names[fold_label(name)] = name
    return np.array(list(names.values()), object)


def _name_of(label: object, classes: NDArray[Any], names: NDArray[Any]) -> str | None:
    if label is None:
        return None
    if label not in (known := classes.tolist()):
        raise AttnserveError(
            f"abstain_label must be one of the labels in y, {listed(known)}, not {quoted(label)}. "
            "If scikit-learn has numbered your labels, as for `cross_val_predict`, give its number."
        )
    return str(names[known.index(label)])
