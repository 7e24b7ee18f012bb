"""Text classification that says which class, and why.

What is named here is the public Python interface. Every other module is private.
"""

from attnserve._system import telemetry as _telemetry  # noqa: F401 (before any library that it concerns)

# isort: split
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
    "audit",
    "calibrate",
    "compare",
    "evaluate",
    "label",
    "load",
    "monitor",
    "suggest",
    "teach",
    "train",
]
