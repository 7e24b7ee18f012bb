"""Prometheus metrics. With several workers, each writes to a file and a scrape adds them up."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import get_args

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from attnserve._classify.results import Results
from attnserve._llm.replies import Kind
from attnserve._runtime.decision import Abstention, Answers
from attnserve._runtime.familiarity import UNFAMILIAR_UNDER
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.questions import NO_LABEL

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
STAGES = ("read", "queue", "infer", "render", "total")

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_TOKENS = tuple(4**power for power in range(2, 9))
_TEXTS = tuple(2**power for power in range(11))
_SHARES = (0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
_TENTHS = tuple(step / 10 for step in range(1, 10))

# The served models, and the errors of those that failed to load, each by name.
ModelStatus = Callable[[], tuple[Mapping[str, Predictor], Mapping[str, str]]]


def _name(answers: Answers, label: int) -> str:
    return "" if label == NO_LABEL else answers.question.labels[label]


class Metrics:
    """Labels come from routes and model files, never from a request, so their number is bounded."""

    def __init__(self, model_status: ModelStatus) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._model_status = model_status
        own = self._all_workers = prometheus.CollectorRegistry()
        if FOLDER_VARIABLE in os.environ:
            own = prometheus.CollectorRegistry()
            MultiProcessCollector(self._all_workers)  # type: ignore[no-untyped-call]

        def counter(name: str, meaning: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(name, meaning, labels, "attnserve", registry=own)

        def histogram(
            name: str, meaning: str, bounds: Sequence[float], *labels: str
        ) -> prometheus.Histogram:
            return prometheus.Histogram(
                name, meaning, labels, "attnserve", registry=own, buckets=bounds
            )

        # Cached, since `labels` takes a lock and checks its arguments on each call.
        self._requests = cache(
            counter("requests", "Replies, by route and status.", "route", "status").labels
        )
        self._predictions = cache(
            counter("predictions", "Texts, by their label.", "model", "label").labels
        )
        abstentions = counter("abstentions", "Texts left to a person.", "model", "reason")
        self._abstentions = cache(abstentions.labels)
        labels = "model", "question", "label", "abstain"
        further = counter("further_predictions", "Texts, for each question but the first.", *labels)
        self._further = cache(further.labels)
        stages = histogram(
            "stage_seconds", "Time that answered requests spent in each stage.", _SECONDS, "stage"
        )
        self._stages = list(map(stages.labels, STAGES))
        self._coverage = histogram("coverage", "A text's share of known tokens.", _SHARES, "model")
        self._scores = cache(
            histogram("score", "The score of each text's label.", _TENTHS, "model").labels
        )
        ranks = histogram(
            "familiarity", "The familiarity of each text.", (UNFAMILIAR_UNDER, *_TENTHS), "model"
        )
        self._familiarity = cache(ranks.labels)
        self.batch_windows = histogram("batch_windows", "Windows of text in a batch.", _TEXTS)
        self.batch_tokens = histogram("batch_tokens", "Tokens in a batch.", _TOKENS)
        self.batch_failures = counter("batch_failures", "Batches that the runtime failed on.")
        self.queued_tokens = prometheus.Gauge(
            "attnserve_queued_tokens",
            "The cost, in tokens, of what is accepted and not yet answered.",
            registry=own,
            multiprocess_mode="livesum",
        )
        self.records = counter("records", "Texts written to the record.")
        lost = counter("records_lost", "Texts that could not be recorded.", "reason")
        self.records_lost = cache(lost.labels)
        answers = counter("answers", "With an LLM: texts, by who answered.", "model", "by")
        self.answers = cache(answers.labels)
        self._llm_calls = counter("llm_calls", "Texts sent to the LLM.", "model").labels
        self._llm_failures = counter(
            "llm_failures", "Calls to the LLM that failed.", "model", "reason"
        ).labels
        self._llm_tokens = counter(
            "llm_tokens", "Tokens, as the LLM counts them.", "model", "kind"
        ).labels
        self.llm_skipped = counter(
            "llm_skipped", "Texts not sent to the LLM.", "model", "reason"
        ).labels
        self.llm_seconds = histogram(
            "llm_seconds", "The time of each call to the LLM.", _SECONDS[6:]
        )
        self.llm_down = prometheus.Gauge(
            "attnserve_llm_down",
            "1 while calls to the LLM keep failing.",
            registry=own,
            multiprocess_mode="livemax",
        )

    def expect_records(self) -> None:
        """Prometheus sees no rise in a series that first appears above 0."""
        for reason in ("disk_error", "slow_disk", "too_large"):
            self.records_lost(reason)

    def expect_llm_calls(self, model: str) -> None:
        self._llm_calls(model)
        for reason in (*get_args(Kind), "unreadable"):
            self._llm_failures(model, reason)
        for reason in ("down", "busy", "max_per_minute"):
            self.llm_skipped(model, reason)
        for by in ("model", "llm", "nobody"):
            self.answers(model, by)

    def count_llm_call(
        self, model: str, failure: str | None, prompt_tokens: int = 0, completion_tokens: int = 0
    ) -> None:
        self._llm_calls(model).inc()
        self._llm_tokens(model, "prompt").inc(prompt_tokens)
        self._llm_tokens(model, "completion").inc(completion_tokens)
        if failure:
            self._llm_failures(model, failure).inc()

    def count_reply(self, route: str, status: int, seconds: tuple[float, ...]) -> None:
        """`seconds` are those of all the `STAGES`, or else only the total."""
        self._requests(route, status).inc()
        for stage, spent in zip(self._stages, seconds, strict=True) if seconds[1:] else ():
            stage.observe(spent)

    def count_predictions(self, results: Results) -> None:
        coverage = self._coverage.labels(model := results.predictor.name)
        for share in results.coverage:
            coverage.observe(share)
        first, *others = results.answers
        for score in first.sureness.tolist():
            self._scores(model).observe(score)
        for rank in () if first.familiarity is None else first.familiarity.tolist():
            self._familiarity(model).observe(rank)
        reasons = first.abstain.tolist()
        for reason in get_args(Abstention):  # also at 0, so that a rate has a series
            self._abstentions(model, reason).inc(reasons.count(reason))
        for label, count in Counter(first.answer.tolist()).items():
            self._predictions(model, _name(first, label)).inc(count)
        for own in others:
            pairs = Counter(zip(own.answer.tolist(), own.abstain.tolist(), strict=True))
            for (label, reason), count in pairs.items():
                self._further(model, own.question.name, _name(own, label), reason or "").inc(count)

    def collect(self) -> Iterator[Metric]:
        yield from self._all_workers.collect()
        # Every worker watches the same files, so the one that is scraped speaks for all.
        predictors, errors = self._model_status()
        served = GaugeMetricFamily(
            "attnserve_model_info", "Served models.", labels=["model", "version", "device"]
        )
        for predictor in predictors.values():
            served.add_metric([predictor.name, predictor.version, predictor.device], 1)
        failed = GaugeMetricFamily(
            "attnserve_model_load_failed", "1 while a model's file is unusable.", labels=["model"]
        )
        for name in sorted({*predictors, *errors}):
            failed.add_metric([name], name in errors)
        yield from (served, failed)
