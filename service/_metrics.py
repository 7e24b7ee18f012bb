"""Prometheus metrics. With several workers, each writes to a file and a scrape adds them up.

Counting only appends to lists. `flush` hands those to the library, many values at a time.
"""

import collections
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import get_args

import numpy as np
import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.utils import floatToGoString

from attnserve._runtime.decision import Abstention
from attnserve._runtime.predictor import Predictor

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
STAGES = ("read", "queue", "infer", "render", "total")

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_TOKENS = tuple(4**power for power in range(2, 9))
_TEXTS = tuple(2**power for power in range(11))
_SHARES = (0.25, 0.5, 0.75, 0.9, 0.95, 0.99)

# The served models, and the errors of those that failed to load, each by name.
ModelStatus = Callable[[], tuple[Mapping[str, Predictor], Mapping[str, str]]]


class Histogram:
    """Kept as a counter for each bucket, since the library's own takes one value at a time."""

    def __init__(self, parts: prometheus.Counter, bounds: Sequence[float]) -> None:
        self._part, self._bounds = cache(parts.labels), np.array([*bounds, np.inf])
        self._names = list(map(floatToGoString, self._bounds))

    def observe_all(self, values: Sequence[float], *labels: str) -> None:
        self._part(*labels, "sum").inc(sum(values))
        counts = np.bincount(self._bounds.searchsorted(values)).tolist()
        for name, count in zip(self._names, counts, strict=False):
            self._part(*labels, name).inc(count)

    def family(self, parts: Metric) -> Iterator[Metric]:
        series: dict[tuple[tuple[str, str], ...], dict[str, float]] = {}
        for sample in (s for s in parts.samples if s.name.endswith("_total")):
            labels = tuple(pair for pair in sample.labels.items() if pair[0] != "part")
            series.setdefault(labels, {})[sample.labels["part"]] = sample.value
        if series:
            names = list(dict(next(iter(series))))
            family = HistogramMetricFamily(parts.name, parts.documentation, labels=names)
            for labels, values in series.items():
                totals = np.cumsum([values.get(name, 0) for name in self._names]).tolist()
                buckets = list(zip(self._names, totals, strict=True))
                family.add_metric([value for _, value in labels], buckets, values["sum"])
            yield family


class Metrics:
    """Labels come from routes and model files, never from a request, so their number is bounded."""

    def __init__(self, model_status: ModelStatus) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._model_status = model_status
        own = self._all_workers = prometheus.CollectorRegistry()
        if FOLDER_VARIABLE in os.environ:
            own = prometheus.CollectorRegistry()
            MultiProcessCollector(self._all_workers)  # type: ignore[no-untyped-call]
        self._histograms: dict[str, Histogram] = {}

        def counter(name: str, meaning: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(name, meaning, labels, "attnserve", registry=own)

        def histogram(name: str, meaning: str, bounds: Sequence[float], *labels: str) -> Histogram:
            made = Histogram(counter(name, meaning, *labels, "part"), bounds)
            return self._histograms.setdefault(f"attnserve_{name}", made)

        # Cached, since `labels` takes a lock and checks its arguments on each call.
        self._requests = cache(counter("requests", "Replies.", "route", "status").labels)
        self._predictions = cache(counter("predictions", "Texts.", "model", "label").labels)
        abstentions = counter("abstentions", "Texts left to a person.", "model", "reason")
        self._abstentions = cache(abstentions.labels)
        self._stages = histogram("stage_seconds", "Of answered requests.", _SECONDS, "stage")
        self._coverage = histogram("coverage", "A text's share of known tokens.", _SHARES, "model")
        self._batch_windows = histogram("batch_windows", "Windows of text in a batch.", _TEXTS)
        self._batch_tokens = histogram("batch_tokens", "Tokens in a batch.", _TOKENS)
        self.batch_failures = counter("batch_failures", "Batches that the runtime failed on.")
        self._queued_tokens = prometheus.Gauge(
            "attnserve_queued_tokens",
            "The cost, in tokens, of what is accepted and not yet answered.",
            registry=own,
            multiprocess_mode="livesum",
        )
        self._replies: list[tuple[str, int]] = []
        self._timings: list[tuple[float, ...]] = []
        self._batches: list[tuple[int, int]] = []
        self._texts: dict[str, tuple[list[str], list[float], list[str | None]]] = {}

    def count_reply(self, route: str, status: int, seconds: tuple[float, ...]) -> None:
        """`seconds` are those of all the `STAGES`, or else only the total."""
        self._replies.append((route, status))
        if len(seconds) > 1:
            self._timings.append(seconds)

    def count_batch(self, windows: int, tokens: int) -> None:
        self._batches.append((windows, tokens))

    def count_predictions(
        self,
        model: str,
        labels: Iterable[str],
        coverage: list[float],
        abstain: Iterable[str | None],
    ) -> None:
        all_labels, all_coverage, reasons = self._texts.setdefault(model, ([], [], []))
        all_labels += labels
        all_coverage += coverage
        reasons += abstain

    def flush(self, queued_tokens: int) -> None:
        self._queued_tokens.set(queued_tokens)
        for key, count in collections.Counter(self._replies).items():
            self._requests(*key).inc(count)
        for stage, seconds in zip(STAGES, zip(*self._timings, strict=True), strict=False):
            self._stages.observe_all(seconds, stage)
        self._batch_windows.observe_all([windows for windows, _ in self._batches])
        self._batch_tokens.observe_all([tokens for _, tokens in self._batches])
        for model, (labels, coverage, reasons) in self._texts.items():
            self._coverage.observe_all(coverage, model)
            for reason in get_args(Abstention):  # also at 0, so that a rate has a series
                self._abstentions(model, reason).inc(reasons.count(reason))
            for label, count in collections.Counter(labels).items():
                self._predictions(model, label).inc(count)
        self._replies, self._timings, self._batches, self._texts = [], [], [], {}

    def collect(self) -> Iterator[Metric]:
        for family in self._all_workers.collect():
            histogram = self._histograms.get(family.name)
            yield from histogram.family(family) if histogram else [family]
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

    def exposition(self) -> bytes:
        return prometheus.generate_latest(self)
