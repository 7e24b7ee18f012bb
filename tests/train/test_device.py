"""GPUs that PyTorch finds but cannot use. Their faults are played by the CPU."""

from unittest import mock

import pytest
import torch

import attnserve
from attnserve._train import pipeline, run
from attnserve.models._fit import device
from tests.bases import tiny_classifier
from tests.helpers import CUES, tickets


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
    with pytest.raises(attnserve.AttnserveError, match=r"no kernel image.*too old.*device='cpu'"):
        train("cuda")
    assert any("on the CPU" in said and "no kernel" in said for said in train("auto").warnings)


@pytest.fixture
def pretended_gpu(monkeypatch):
    monkeypatch.setattr(device, "gpu_obstacle", lambda: None)
    monkeypatch.setattr(run, "run_isolated", lambda _, *more: device.run_isolated("cpu", *more))


def test_a_gpu_that_runs_out_of_memory_is_refused_or_passed_over(train, pretended_gpu, monkeypatch):
    real = pipeline.learn

    def full_on_a_gpu(rows, run):
        if run.device == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return real(rows, run)

    monkeypatch.setattr(pipeline, "learn", full_on_a_gpu)
    with pytest.raises(attnserve.AttnserveError, match=r"out of memory.*device='cpu'"):
        train("cuda")
    assert any("goes on with the CPU" in said for said in train("auto").warnings)


def test_a_teacher_too_large_for_the_gpu_goes_to_the_cpu(pretended_gpu, monkeypatch, tmp_path):
    teacher, real = tiny_classifier(tmp_path / "hf", CUES), torch.nn.Module.to

    def to(module, *where, **options):
        if where == ("cuda",):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return real(module, *where, **options)

    monkeypatch.setattr(torch.nn.Module, "to", to)
    model = attnserve.train(tickets(9), tmp_path / "m.onnx", teacher=teacher, epochs=1)
    assert any("goes on with the CPU" in said for said in model.warnings)
