"""What users would pick instead. Each peer's settings are chosen on held-out training rows."""

import random
import re
import tempfile
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

from attnserve._data.examples import Examples

Metric = Callable[[list[str], list[str]], float]

_CHINESE = re.compile(r"([\u3400-\u9fff])")
_TOKEN = r"\w+|[^\w\s]"


def _spaced(texts: list[str]) -> list[str]:
    return [_CHINESE.sub(r" \1 ", text.replace("<br />", " ")).lower() for text in texts]


def tuning_split(train: Examples) -> tuple[Examples, Examples]:
    rows = list(zip(train.texts, train.labels, strict=True))
    random.Random(0).shuffle(rows)
    held = min(3000, len(rows) // 4)
    rest, held_out = (
        Examples(*map(list, zip(*part, strict=True))) for part in (rows[held:], rows[:held])
    )
    return rest, held_out


def tfidf_features(fit: list[str], apply: list[str]) -> dict[str, tuple]:
    """By kind: the features of both lists of texts."""
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import TfidfVectorizer

    def of(**options: object) -> tuple:
        vectorizer = TfidfVectorizer(sublinear_tf=True, **options)
        return vectorizer.fit_transform(_spaced(fit)), vectorizer.transform(_spaced(apply))

    sets = {"words": of(ngram_range=(1, 2), token_pattern=_TOKEN)}
    if sum(map(len, fit)) <= 500 * len(fit):
        both = zip(sets["words"], of(ngram_range=(2, 5), analyzer="char_wb"), strict=True)
        sets["words and characters"] = tuple(hstack(pair).tocsr() for pair in both)
    return sets


def _tuning_splits(train: Examples) -> list[tuple[Examples, Examples]]:
    """Five folds of few rows, where one held-out part would choose by chance."""
    if len(train.texts) > 2000:
        return [tuning_split(train)]
    rows = list(zip(train.texts, train.labels, strict=True))
    random.Random(0).shuffle(rows)
    folds = [([r for i, r in enumerate(rows) if i % 5 != n], rows[n::5]) for n in range(5)]
    return [tuple(Examples(*map(list, zip(*x, strict=True))) for x in fold) for fold in folds]


def tfidf_svm(
    train: Examples, test: list[str], metric: Metric, more: dict[str, str] | None = None
) -> tuple[list[str], str]:
    """`more` has a further text to learn for some labels."""
    from sklearn.svm import LinearSVC

    def predictor(rows: Examples, texts: list[str]) -> tuple[Callable, list[str]]:
        sets = tfidf_features([*rows.texts, *(more or {}).values()], texts)

        def predict(kind: str, c: float, weight: str | None) -> list[str]:
            svm = LinearSVC(C=c, class_weight=weight, random_state=0, tol=1e-2)
            svm.fit(sets[kind][0], [*rows.labels, *(more or {})])
            return svm.predict(sets[kind][1]).tolist()

        return predict, list(sets)

    trials = [(predictor(rest, held.texts), held.labels) for rest, held in _tuning_splits(train)]
    kinds = set.intersection(*(set(kinds) for (_, kinds), _ in trials))
    # Richer features come first, and so win a tie on a small held-out set.
    grid = product(sorted(kinds, reverse=True), (0.5, 2), (None, "balanced"))
    best = max(grid, key=lambda s: sum(metric(truth, f(*s)) for (f, _), truth in trials))
    return predictor(train, test)[0](*best), str(best)


def tfidf_svm_with_names(train: Examples, test: list[str], metric: Metric) -> tuple[list[str], str]:
    """It also learns from the names of the classes, as attnserve does."""
    from attnserve._data.classes import class_names

    return tfidf_svm(train, test, metric, class_names(train.classes))


def fasttext_classifier(train: Examples, test: list[str], metric: Metric) -> tuple[list[str], str]:
    import fasttext

    def lines(texts: list[str]) -> Iterator[str]:
        return (" ".join(re.findall(_TOKEN, text)) for text in _spaced(texts))

    def predict(rows: Examples, texts: list[str], setting: dict) -> list[str]:
        labels = sorted(set(rows.labels))
        pairs = zip(rows.labels, lines(rows.texts), strict=True)
        shuffled = [f"__label__{labels.index(label)} {line}" for label, line in pairs]
        random.Random(0).shuffle(shuffled)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "train.txt"
            path.write_text("\n".join(shuffled), encoding="utf-8")
            model = fasttext.train_supervised(
                str(path), dim=32, wordNgrams=2, bucket=1_000_000, thread=1, verbose=0, **setting
            )
        answers = model.predict(list(lines(texts)))[0]
        return [labels[int(answer[0].removeprefix("__label__"))] for answer in answers]

    # Few rows need many passes; long texts cannot afford them, or subwords.
    epochs = max(15, min(200, 200_000 // len(train.texts)))
    grid = [{"lr": 0.5, "epoch": epochs}, {"lr": 1.0, "epoch": epochs // 2}]
    if sum(map(len, train.texts)) < 200 * len(train.texts):
        grid.append({"lr": 1.0, "epoch": epochs, "minn": 3, "maxn": 5})
    rest, held_out = tuning_split(train)
    best = max(grid, key=lambda s: metric(held_out.labels, predict(rest, held_out.texts, s)))
    return predict(train, test, best), str(best)
