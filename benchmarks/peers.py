"""What users would pick instead. Each peer's settings are chosen on held-out training rows."""

import random
import re
import tempfile
from collections.abc import Callable, Iterator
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


def tfidf_svm(train: Examples, test: list[str], metric: Metric) -> tuple[list[str], str]:
    from sklearn.svm import LinearSVC

    def predict(sets: dict[str, tuple], labels: list[str], setting: tuple) -> list[str]:
        kind, c, weight = setting
        svm = LinearSVC(C=c, class_weight=weight, random_state=0, tol=1e-2)
        return svm.fit(sets[kind][0], labels).predict(sets[kind][1]).tolist()

    rest, held_out = tuning_split(train)
    sets = tfidf_features(rest.texts, held_out.texts)
    grid = [(kind, c, weight) for kind in sets for c in (0.5, 2) for weight in (None, "balanced")]
    # Richer features come first, and so win a tie on a small held-out set.
    grid.sort(key=lambda setting: setting[0] == "words")
    best = max(grid, key=lambda s: metric(held_out.labels, predict(sets, rest.labels, s)))
    return predict(tfidf_features(train.texts, test), train.labels, best), str(best)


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
