"""Work that says where it may pause and what it needs run, so that any caller can drive it.

Python and the commands `finish` it at once. The server takes turns between many.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple, TypeVar

from attnserve._runtime.predictor import Predictor, WindowOutput
from attnserve._text.windows import Window

_T = TypeVar("_T")


class Inference(NamedTuple):
    """Before the work goes on, `take` must get each window's index and output, in any order."""

    predictor: Predictor
    windows: Sequence[Window]
    take: Callable[[int, WindowOutput], None]
    explain: int | None = None  # a head's index

    def batches(self) -> Iterator[list[Window]]:
        """Runs one at each step, and gives its windows."""
        for indices in self.predictor.batches(self.windows):
            batch = [self.windows[index] for index in indices]
            outputs = self.predictor.run_batch(batch, self.explain)
            for index, output in zip(indices, outputs, strict=True):
                self.take(index, output)
            yield batch


# It yields None where it may be paused, and returns its result.
Work = Generator[Inference | None, None, _T]


def finish(work: Work[_T]) -> _T:
    while True:
        try:
            step = next(work)
        except StopIteration as stop:
            result: _T = stop.value
            return result
        for _ in step.batches() if step else ():
            pass
