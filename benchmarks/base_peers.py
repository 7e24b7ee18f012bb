"""What users with few rows would pick instead, on the same pretrained encoder."""

import sys
import tempfile
import time
import warnings
from contextlib import redirect_stdout

import numpy as np

from attnserve._data.examples import Examples

_INVERSE_PENALTIES = (1, 3, 10, 30, 100, 300)


def linear_model(features: np.ndarray, labels: list[str]):
    """Logistic regression, with its penalty and class weights chosen by cross-validation."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, KFold

    grid = {"C": _INVERSE_PENALTIES, "class_weight": (None, "balanced")}
    folds = KFold(5, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # of classes with one row
        return GridSearchCV(LogisticRegression(max_iter=500), grid, cv=folds).fit(features, labels)


def embeddings(base: str, texts: list[str]) -> np.ndarray:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(base, device="cpu").encode(texts, normalize_embeddings=True)


def setfit(base: str, train: Examples, test: list[str], iterations: int) -> tuple[list[str], float]:
    """Its answers, and the seconds that it took to load and train.

    Its default head, with C = 1, is far too weak for many classes. The folds that would choose C
    have been learned by the encoder, so it is chosen on the frozen one, outside the timing.
    """
    settings = linear_model(embeddings(base, train.texts), train.labels).best_params_
    started = time.perf_counter()
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        model = SetFitModel.from_pretrained(
            base, head_params=settings | {"max_iter": 500}, normalize_embeddings=True, device="cpu"
        )
        arguments = TrainingArguments(
            folder, num_iterations=iterations, save_strategy="no", report_to="none"
        )
        rows = Dataset.from_dict({"text": train.texts, "label": train.labels})
        Trainer(model, arguments, train_dataset=rows).train()
    seconds = time.perf_counter() - started
    return list(map(str, model.predict(test))), seconds
