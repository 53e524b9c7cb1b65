"""The rules, and the open passes, against what libtpu is recorded to have inferred."""

import pytest

from testkit.kernels.mosaic_tpu import KERNELS, OPERATIONS, ORDINARY
from testkit.kernels.mosaic_tpu.dumps import predictions
from testkit.oracles.mosaic_tpu.differences import unexplained
from testkit.oracles.mosaic_tpu.recording import dumps_in, record, recordings

RECORDED = [
    pytest.param(dumps, folder.name, id=f"{folder.parent.name}-{folder.name}-{name}")
    for folder in recordings()
    for name, dumps in dumps_in(folder).items()
]


def test_each_of_our_kernels_is_recorded_and_nobody_elses():
    recorded = {name for folder in recordings() for name in dumps_in(folder)}
    assert set(KERNELS) <= recorded <= set(KERNELS | OPERATIONS | ORDINARY)


@pytest.mark.parametrize(("dumps", "chip"), RECORDED)
def test_the_rules_predict_every_recorded_layout(dumps, chip):
    predicted = predictions(*dumps, chip)
    assert predicted and [each for each in predicted if each[1] != each[2]] == []


@pytest.mark.slow
def test_a_new_recording_reads_back(mosaic, tmp_path):
    recorded = dumps_in(record(mosaic, KERNELS, "v5e", tmp_path))
    assert set(recorded) == set(KERNELS)
    for dumps in recorded.values():
        assert unexplained(predictions(*dumps, "v5e"), mosaic) == []
