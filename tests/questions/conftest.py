import pytest

import attnserve


@pytest.fixture(scope="session", params=["rnn", "mixed"])
def model(request, asking):
    return attnserve.load(asking / f"{request.param}.onnx")
