"""Prometheus metrics. With several workers, each writes to a file and a scrape adds them up."""

import os
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from attnserve._classify.job import Prediction
from attnserve.service._registry import Registry

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_TOKENS = tuple(4**power for power in range(2, 9))
_TEXTS = tuple(2**power for power in range(11))
_SHARES = (0.25, 0.5, 0.75, 0.9, 0.95, 0.99)


class _Histogram(prometheus.Histogram):
    def observe_all(self, values: Iterable[float]) -> None:
        """One addition for each bucket, where `observe` makes two, under locks, for each value."""
        ordered, start = sorted(values), 0
        self._sum.inc(sum(ordered))
        while start < len(ordered):
            bucket = bisect_left(self._upper_bounds, ordered[start])
            end = bisect_right(ordered, self._upper_bounds[bucket], start + 1)
            self._buckets[bucket].inc(end - start)
            start = end


class Metrics:
    """Labels come from routes and model files, never from a request, so their number is bounded."""

    def __init__(self, registry: Registry) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        own = self._shown = prometheus.CollectorRegistry()
        if FOLDER_VARIABLE in os.environ:
            own = prometheus.CollectorRegistry()
            MultiProcessCollector(self._shown)  # type: ignore[no-untyped-call]
        self._shown.register(_Models(registry))

        def counter(name: str, meaning: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(name, meaning, labels, "attnserve", registry=own)

        def histogram(
            name: str, meaning: str, buckets: tuple[float, ...], *labels: str
        ) -> _Histogram:
            return _Histogram(name, meaning, labels, "attnserve", registry=own, buckets=buckets)

        # Cached, since `labels` takes a lock and checks its arguments on each call.
        self._requests = cache(counter("requests", "Replies.", "route", "status").labels)
        self._predictions = cache(counter("predictions", "Texts.", "model", "label").labels)
        self._stage_seconds = cache(
            histogram("stage_seconds", "Of answered requests, by stage.", _SECONDS, "stage").labels
        )
        self._coverage = cache(
            histogram("coverage", "A text's share of known tokens.", _SHARES, "model").labels
        )
        self.batch_windows = histogram("batch_windows", "Windows of text in a batch.", _TEXTS)
        self.batch_tokens = histogram("batch_tokens", "Tokens in a batch.", _TOKENS)
        self.batch_failures = counter("batch_failures", "Batches that the runtime failed on.")
        self.queued_tokens = prometheus.Gauge(
            "attnserve_queued_tokens",
            "Tokens accepted and not yet answered.",
            registry=own,
            multiprocess_mode="livesum",
        )

    def count_replies(self, route: str, status: int, stages: list[dict[str, float]]) -> None:
        """Of requests that went through the same stages."""
        self._requests(route, status).inc(len(stages))
        if stages and "render" in stages[0]:
            for stage in stages[0]:
                self._stage_seconds(stage).observe_all([seconds[stage] for seconds in stages])

    def count_predictions(self, predictions: list[Prediction]) -> None:
        coverages = defaultdict(list)
        for model, label, coverage in predictions:
            coverages[model, label].append(coverage)
        for (model, label), values in coverages.items():
            self._predictions(model, label).inc(len(values))
            self._coverage(model).observe_all(values)

    def exposition(self) -> bytes:
        return prometheus.generate_latest(self._shown)


class _Models:
    """Every worker watches the same files, so the one that is scraped speaks for all."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def collect(self) -> Iterator[GaugeMetricFamily]:
        predictors, errors = self._registry.predictors, self._registry.errors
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
