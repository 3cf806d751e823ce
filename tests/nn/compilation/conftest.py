import pytest
import torch

from explore_wrappers.nn.compilation import method, program
from tests.helpers import needs_gpu


class InterpretedBuild:
    """Runs the recorded graph one operator at a time, which tests everything but the compiler in milliseconds."""

    def __init__(self, graph):
        self.graph = graph

    def wait(self):
        return torch.no_grad()(lambda inputs: self.graph.run(*inputs))


@pytest.fixture
def interpreter(monkeypatch):
    monkeypatch.setattr(program, "CpuBuild", InterpretedBuild)
    monkeypatch.setattr(method, "has_compiler", lambda: True)


@pytest.fixture(
    params=["interpreter", pytest.param("inductor", marks=pytest.mark.long), pytest.param("cuda", marks=needs_gpu)]
)
def device(request):
    """The device of one backend."""
    if request.param == "interpreter":
        request.getfixturevalue("interpreter")
    return "cuda" if request.param == "cuda" else "cpu"
