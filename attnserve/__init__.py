"""Text classification that says which class, and why.

What is named here is the public Python interface, with the modules whose names have no underscore.
"""

from attnserve._system import telemetry as _telemetry  # noqa: F401 (before any library that it concerns)

# isort: split
from attnserve._bulk.classify import classify
from attnserve._errors import AttnserveError
from attnserve._evaluate.calibrate import CalibratedModel, calibrate
from attnserve._evaluate.compare import compare
from attnserve._evaluate.comparison import Comparison
from attnserve._evaluate.evaluation import evaluate
from attnserve._evaluate.scores import Evaluation
from attnserve._inbox.label import Labelling, label
from attnserve._inbox.suggest import Group, Suggestion, Suggestions, suggest
from attnserve._model import Model, load
from attnserve._monitor.checks import Check
from attnserve._monitor.findings import Monitoring, Period
from attnserve._monitor.groups import Topic
from attnserve._monitor.monitor import monitor
from attnserve._result import Answer, Explanation, LabelScore, Phrase, Result, Similar, Span, Token
from attnserve._runtime.verdict import Abstentions, Verdict
from attnserve._system.commands import NextStep
from attnserve._teach.account import Miss, Taught
from attnserve._teach.teach import TaughtModel, teach
from attnserve._train.audit import Audit, Suspect, audit
from attnserve._train.training import TrainedModel, train
from attnserve._version import __version__
from attnserve.service._create_app import create_app

__all__ = [
    "Abstentions",
    "Answer",
    "AttnserveError",
    "Audit",
    "CalibratedModel",
    "Check",
    "Comparison",
    "Evaluation",
    "Explanation",
    "Group",
    "LabelScore",
    "Labelling",
    "Miss",
    "Model",
    "Monitoring",
    "NextStep",
    "Period",
    "Phrase",
    "Result",
    "Similar",
    "Span",
    "Suggestion",
    "Suggestions",
    "Suspect",
    "Taught",
    "TaughtModel",
    "Token",
    "Topic",
    "TrainedModel",
    "Verdict",
    "__version__",
    "audit",
    "calibrate",
    "classify",
    "compare",
    "create_app",
    "evaluate",
    "label",
    "load",
    "monitor",
    "suggest",
    "teach",
    "train",
]
