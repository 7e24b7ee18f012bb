"""Bulk classification of many files on a Ray cluster. Needs the `ray` extra."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import ray.data

from attnserve._bulk.added_columns import AddedColumns
from attnserve._bulk.tables import classify_file
from attnserve._data.options import DataOptions, ReadOptions
from attnserve._errors import AttnserveError
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.model_file import BUILT_IN, locate
from attnserve._runtime.session import Runtime
from attnserve._system.reporter import Reporter, logger

__all__ = ["classify_shards"]


class _Worker:
    def __init__(
        self, model: str, version: str, runtime: Runtime, reading: ReadOptions, added: AddedColumns
    ) -> None:
        self._predictor = open_predictor(model, runtime)
        self._version, self._reading, self._added = version, reading, added

    def __call__(self, shard: dict[str, Any]) -> dict[str, Any]:
        reporter, rows, failure = Reporter(), 0, ""
        try:
            if self._predictor.version != self._version:
                raise AttnserveError("A worker has another version of the model than the driver.")
            source, output = Path(shard["source"]), Path(shard["output"])
            rows = classify_file(
                self._predictor, source, output, self._reading, self._added, reporter
            )
        except (AttnserveError, OSError) as error:
            failure = str(error)
        return shard | {"rows": rows, "error": failure, "warning": " ".join(reporter.warnings)}


def classify_shards(
    model: str | Path,
    shards: Iterable[str | Path],
    output_folder: str | Path,
    *,
    output_format: Literal["jsonl", "csv", "parquet"] = "jsonl",
    text_columns: Sequence[str] = (),
    top_k: int = 1,
    evidence: int = 0,
    min_score: float | None = None,
    question: str | None = None,
    device: Literal["cpu", "cuda"] = "cpu",
    workers: int | None = None,
) -> dict[Path, int]:
    """Do what `attnserve classify --input` does to each shard. Returns each output's row count.

    Every node must see the same paths. An output takes its name only once it is whole, so a
    shard that Ray runs again, after its worker died, neither loses nor doubles a row. Warnings,
    such as for rows without a text, go to the logger `attnserve.notices`.

    Args:
        model: The path of a model file, or the name of a built-in model.
        shards: The files to classify.
        output_folder: Gets a file for each shard, of the same name, in `output_format`.
        text_columns: Names, or numbers from 1. Default: those that the model was trained on.
        top_k: How many labels each row gets, with their scores.
        evidence: How many of its strongest phrases each row gets.
        min_score: Under this score, `abstain` is "unsure". Default: the model's own.
        question: Of a model's several, the one that `evidence` is for. Default: the first.
        device: With "cuda", each worker reserves a GPU.
        workers: How many run at once. Default: as many as the cluster has room for.
    """
    folder, sources = Path(output_folder).resolve(), [Path(shard).resolve() for shard in shards]
    outputs = [
        folder / f"{Path(source.name.removesuffix('.gz')).stem}.{output_format}"
        for source in sources
    ]
    if not sources:
        raise AttnserveError("There are no shards to classify.")
    for output, count in Counter(outputs + list(set(sources))).items():
        if count > 1:
            raise AttnserveError(
                f"{output} would be written twice, or is a shard. Give the shards distinct "
                "names, and the results a folder of their own."
            )
    folder.mkdir(parents=True, exist_ok=True)
    name = str(model if model in BUILT_IN else locate(model).resolve())
    reading, added = (
        DataOptions(text_column=text_columns).reading(),
        AddedColumns(top_k, evidence, min_score, question),
    )
    added.types(predictor := open_predictor(name, "cpu"))  # so that a wrong question shows here
    version = predictor.version
    items = [{"source": str(s), "output": str(o)} for s, o in zip(sources, outputs, strict=True)]
    done = (
        ray.data.from_items(items, override_num_blocks=len(items))
        .map(
            _Worker,
            fn_constructor_args=(name, version, Runtime(device, 1), reading, added),
            compute=ray.data.ActorPoolStrategy(
                min_size=workers or 1, max_size=workers or len(items)
            ),
            num_cpus=1,
            num_gpus=int(device == "cuda"),
        )
        .take_all()
    )
    for shard in done:
        if shard["warning"]:
            logger.warning("%s: %s", shard["source"], shard["warning"])
    if errors := [shard["error"] for shard in done if shard["error"]]:
        raise AttnserveError(
            f"{len(errors)} of {len(items)} shards failed, and the others are written. {errors[0]}"
        )
    rows = {shard["output"]: int(shard["rows"]) for shard in done}
    return {output: rows[str(output)] for output in outputs}
