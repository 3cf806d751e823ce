"""One recorded call of a method, and the build that repeats it."""

from collections.abc import Callable, Collection
from typing import Any

from torch import Tensor

from explore_wrappers.nn.compilation.cpu_build import CpuBuild
from explore_wrappers.nn.compilation.cuda_graph import CudaGraphBuild
from explore_wrappers.nn.compilation.graph import Runner, list_tensors, map_leaves
from explore_wrappers.nn.compilation.guard import Guard
from explore_wrappers.nn.compilation.recorder import Recorder


class Program:
    """Calls `method(owner, *args)` and records it.

    Args:
        method: An unbound method.
        owner: Its instance.
        args: Its other arguments, which include a tensor.
        unguarded_attributes: The attributes of `owner` that `guard` ignores.

    Attributes:
        result: The result of the call.
        obstacle: Why a graph cannot replace the method, or None.
    """

    def __init__(
        self, method: Callable[..., Any], owner: Any, args: tuple[Any, ...], unguarded_attributes: Collection[str]
    ) -> None:
        args = map_leaves(Tensor.detach, args, Tensor)  # a tensor that is passed twice becomes two inputs
        recorder = Recorder(list_tensors(args))
        with recorder.record():
            self.result = method(owner, *args)
        # Callbacks may read the gradients, so they are outputs too.
        self._parameters = [tensor for tensor in recorder.state if tensor.is_leaf and recorder.has_seen(tensor.grad)]
        self._graph = recorder.make_graph(list_tensors([self.result, [tensor.grad for tensor in self._parameters]]))
        self._inputs, self._state, self._providers = recorder.get_inputs(), recorder.state, recorder.providers
        self.device, self.is_cpu = recorder.device, recorder.device.type == "cpu"
        self.guard = Guard(owner, unguarded_attributes, recorder.state, recorder.has_seen)
        self.obstacle = recorder.obstacle or self.guard.obstacle
        self._runner: Runner | None = None

    def has_convolutions(self) -> bool:
        return any(node.operator == "aten.convolution.default" for node in self._graph.nodes)

    def is_repeated_by(self, later: "Program") -> bool:
        """Return whether `later` recorded the same operators on the same, unchanged state."""
        is_same_state = self.guard.is_valid() and list(map(id, self._state)) == list(map(id, later._state))
        return self.obstacle is None and is_same_state and repr(self._graph) == repr(later._graph)

    def start_build(self) -> None:
        self._build = CpuBuild(self._graph) if self.is_cpu else CudaGraphBuild(self._graph, self._inputs, self._state)

    def finish_build(self) -> None:
        """Wait for the build, unless it is loaded."""
        self._runner = self._runner or self._build.wait()

    def run(self, arguments: list[Tensor]) -> Any:
        """Return what the method would, for the tensors `arguments`."""
        assert self._runner is not None
        inputs = arguments + self._state
        for provider in self._providers:
            inputs += provider()
        outputs = iter(self._runner(inputs))
        result = map_leaves(lambda _: next(outputs), self.result, Tensor)
        for parameter, gradient in zip(self._parameters, outputs, strict=True):
            parameter.grad = gradient
        return result
