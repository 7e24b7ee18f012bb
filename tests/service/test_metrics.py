import prometheus_client
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attnserve.service._metrics import Histogram

values = st.lists(st.sampled_from([0.5, 1, 2]) | st.floats(0.01, 3))


@given(st.lists(st.tuples(st.sampled_from("ab"), values), min_size=1))
def test_values_observed_together_count_as_in_the_librarys_own_histogram(observations):
    parts = prometheus_client.Counter("seconds", "", ["stage", "part"], registry=None)
    together = Histogram(parts, [0.5, 1, 2])
    singly = prometheus_client.Histogram(
        "seconds", "", ["stage"], buckets=[0.5, 1, 2], registry=None
    )
    for stage, some in observations:
        together.observe_all(some, stage)
        one = singly.labels(stage)
        for value in some:
            one.observe(value)
    got, wanted = (
        {(s.name, str(s.labels)): s.value for s in family.samples if s.name != "seconds_created"}
        for family in (*together.family(*parts.collect()), *singly.collect())
    )
    assert got == pytest.approx(wanted)
