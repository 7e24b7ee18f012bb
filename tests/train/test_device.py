"""GPUs that PyTorch finds but cannot use. Their faults are played by the CPU."""

from unittest import mock

import pytest
import torch

import attnserve
from attnserve._train import learner
from attnserve.models._training import device
from tests.helpers import tickets


@pytest.fixture
def train(tmp_path):
    options = {"dev": tickets(30, seed=1), "epochs": 1}
    return lambda device: attnserve.train(
        tickets(60), tmp_path / "m.onnx", device=device, **options
    )


def test_the_trial_step_runs_whatever_the_caller_has_set_and_leaves_its_random_state():
    before = torch.get_rng_state()
    with torch.inference_mode():
        device._trial_step("cpu")
    assert torch.equal(before, torch.get_rng_state())


def test_a_gpu_without_kernels_is_refused_or_passed_over(train, monkeypatch):
    fault = RuntimeError("CUDA error: no kernel image is available")
    monkeypatch.setattr(
        torch.cuda, "is_available", mock.Mock(side_effect=[True] * 3 + [False] * 99)
    )
    monkeypatch.setattr(device, "_trial_step", mock.Mock(side_effect=fault))
    with pytest.raises(attnserve.AttnserveError, match=r"no kernel image.*too old.*--device cpu"):
        train("cuda")
    assert any("on the CPU" in said and "no kernel" in said for said in train("auto").warnings)


def test_a_gpu_that_runs_out_of_memory_is_refused_or_passed_over(train, monkeypatch):
    real = learner.train_checkpoint

    def full_on_a_gpu(examples, dev, base, setup):
        if setup.device == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return real(examples, dev, base, setup)

    monkeypatch.setattr(device, "gpu_obstacle", lambda: None)
    monkeypatch.setattr(learner, "train_checkpoint", full_on_a_gpu)
    with pytest.raises(attnserve.AttnserveError, match=r"out of memory.*--resume"):
        train("cuda")
    assert any("goes on with the CPU" in said for said in train("auto").warnings)
