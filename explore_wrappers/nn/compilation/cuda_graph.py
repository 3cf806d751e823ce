"""Replays all of a graph's CUDA kernels with one launch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from explore_wrappers.nn.compilation.graph import Graph, Runner


class CudaGraphBuild:
    """Captures `graph`, which does not run it.

    Args:
        graph: The recorded function.
        inputs: Example inputs.
        state: Those of `inputs` that stay at their addresses. The others are copied before each replay.
    """

    def __init__(self, graph: Graph, inputs: list[Tensor], state: list[Tensor]) -> None:
        state_ids = set(map(id, state))
        self._graph = torch.cuda.CUDAGraph()
        # A capture creates generator state, which later captures could not update if it were an inference tensor.
        with torch.inference_mode(False), torch.no_grad(), torch.cuda.device(inputs[0].device):
            self._buffers = {
                index: torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device)
                for index, tensor in enumerate(inputs)
                if id(tensor) not in state_ids
            }
            with torch.cuda.graph(self._graph):
                self._outputs = graph.run(*(self._buffers.get(index, tensor) for index, tensor in enumerate(inputs)))

    def wait(self) -> Runner:
        """Return the function that replays the graph."""
        return self._replay

    def _replay(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        with torch.no_grad():
            for index, buffer in self._buffers.items():
                buffer.copy_(inputs[index])
        self._graph.replay()
        return [output.clone() for output in self._outputs]  # the next replay overwrites them
