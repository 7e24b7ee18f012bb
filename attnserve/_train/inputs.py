"""The texts that a training reads. A mistake in them shows before torch is loaded."""

from dataclasses import replace
from typing import NamedTuple

from attnserve._data.examples import Data, Examples, load_examples
from attnserve._data.quality import quality_warnings
from attnserve._data.unlabelled import load_unlabelled
from attnserve._system.reporter import Reporter
from attnserve._train.options import TrainingOptions


class Inputs(NamedTuple):
    examples: Examples
    dev: Examples | None
    unlabelled: list[str]


def read_inputs(data: Data, options: TrainingOptions, reporter: Reporter) -> Inputs:
    reading, dev, unlabelled = options.reading(), options.dev, options.unlabelled
    pretrained = options.base is not None or options.teacher is not None
    examples = load_examples(data, replace(reading, class_list=pretrained), reporter)
    reporter.warn(*quality_warnings(examples))
    alike = replace(
        reading,
        usual_text_columns=tuple(examples.text_columns),
        usual_label_columns=tuple(examples.label_columns),
    )
    return Inputs(
        examples,
        None if dev is None else load_examples(dev, alike, reporter, examples.classes),
        [] if unlabelled is None else load_unlabelled(unlabelled, alike, reporter),
    )
