"""Records the operators of one real call, backward pass included.

`make_fx` would cost a second on every start, which is a tenth of a short run, and only to find a cached build.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from explore_wrappers.nn.compilation.graph import Graph, Node, Variable, list_tensors, map_leaves
from explore_wrappers.nn.compilation.rewrites import CPU_OPERATOR_REWRITES, FUNCTION_REWRITES

HOST_READS = {Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.__dlpack__, Tensor.data_ptr}
DATA_DEPENDENT_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}

Provider = Callable[[], list[Tensor]]

_active_recorder: ContextVar["Recorder | None"] = ContextVar("active_recorder", default=None)


def compute_outside_graph(provider: Provider) -> list[Tensor]:
    """Return `provider()`. A compiled method calls it before each run, so it may use NumPy and Python state.

    It must not depend on the method's tensors, and its results must have constant shapes, strides and dtypes.
    """
    recorder = _active_recorder.get()
    return provider() if recorder is None else recorder.add_provider(provider)


def read_scalar(getter: Callable[[], Any]) -> Any:
    """Return the number `getter()`. While recording, it is a tensor, so that the graph is valid for any value."""
    if (recorder := _active_recorder.get()) is None:
        return getter()
    device = recorder.device
    return recorder.add_provider(lambda: [torch.scalar_tensor(getter(), dtype=torch.float32, device=device)])[0]


class Recorder(TorchDispatchMode):
    """Builds a `Graph` whose inputs are `arguments`, then `state`, then the results of `providers`.

    Args:
        arguments: The tensors that change between calls.

    Attributes:
        state: The other tensors that the call used, such as weights and optimizer moments.
        providers: Compute the remaining inputs. They include the random draws, so that both paths draw the same values.
        obstacle: Why the graph does not describe other calls, or None. The recorded call itself always completes.
    """

    def __init__(self, arguments: list[Tensor]) -> None:
        super().__init__()
        self.state: list[Tensor] = []
        self.providers: list[Provider] = []
        self.device = arguments[0].device
        self._is_paused = False
        self.obstacle: str | None = None
        self._arguments = arguments
        self._provided: list[Tensor] = []
        self._nodes: list[Node] = []
        self._names: dict[int, Variable] = {}
        self._tensors: list[Tensor] = []  # keeps the ids in `_names` unique
        self._rewrites = CPU_OPERATOR_REWRITES if arguments[0].is_cpu else {}
        for tensor in arguments:
            self._add_tensor(tensor)

    @contextmanager
    def record(self) -> Iterator[None]:
        """Record the operators that the body runs."""
        random_state, validates = _get_host_random_state(), Distribution._validate_args
        Distribution.set_default_validate_args(False)  # validation reads values
        token = _active_recorder.set(self)
        try:
            with _FunctionMode(self), self:
                yield
        finally:
            _active_recorder.reset(token)
            Distribution.set_default_validate_args(validates)
        if _get_host_random_state() != random_state:
            self.obstacle = "it draws random numbers outside torch"

    def add_provider(self, provider: Provider) -> list[Tensor]:
        """Call `provider` without recording it, and make its results inputs of the graph."""
        self._is_paused, obstacle = True, self.obstacle
        tensors = provider()
        self._is_paused, self.obstacle = False, obstacle
        self.providers.append(provider)
        self._provided += tensors
        for tensor in tensors:
            self._add_tensor(tensor)
        return tensors

    def has_seen(self, tensor: Tensor | None) -> bool:
        """Return whether the recorded call used or created `tensor`."""
        return id(tensor) in self._names

    def get_inputs(self) -> list[Tensor]:
        """Return the graph's inputs in the recorded call."""
        return [*self._arguments, *self.state, *self._provided]

    def make_graph(self, outputs: list[Tensor]) -> Graph:
        """Return the graph of the recorded call, with `outputs` as its result."""
        output_names = [self._get_name(tensor) for tensor in outputs]
        inputs = {self._get_name(item): (tuple(item.shape), item.stride(), item.dtype) for item in self.get_inputs()}
        return Graph(inputs, self._nodes, output_names)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._is_paused or operator.namespace == "profiler":
            return operator(*args, **kwargs)
        with self:  # in inference mode, composite operators arrive whole
            if (result := self._rewrites.get(str(operator), operator.decompose)(*args, **kwargs)) is not NotImplemented:
                return result
        if operator is torch.ops.aten.lift_fresh.default:
            return self._record_constant(args[0])
        if torch.Tag.nondeterministic_seeded in operator.tags:
            return self._record_draw(operator, args, kwargs)
        result = operator(*args, **kwargs)
        if DATA_DEPENDENT_TAGS.intersection(operator.tags) and not _is_integer_indexing(operator, args):
            self.obstacle = f"its control flow or shapes depend on values ({operator})"
        if any(tensor.ndim and tensor.device != self.device for tensor in list_tensors(result)):
            self.obstacle = "it uses several devices"
        self._add_node(str(operator), args, kwargs, result)
        return result

    def _record_constant(self, tensor: Tensor) -> Tensor:
        if tensor.ndim:
            self.obstacle = "it creates a tensor from a list or a NumPy array"
        else:
            options = {"dtype": tensor.dtype, "device": tensor.device}
            self._add_node("aten.full.default", ([], tensor.item()), options, tensor)
        return tensor

    def _record_draw(self, operator: Any, args: Any, kwargs: Any) -> Any:
        name = operator.overloadpacket.__name__
        if name == "native_dropout":  # CUDA's fused kernel, whose mask depends only on the input's shape
            inputs, probability, is_training = args
            draw_mask = partial(operator, torch.empty_like(inputs), probability, is_training)
            (mask,) = self.add_provider(lambda: [draw_mask()[1]])
            with self:
                return inputs * mask * (1 / (1 - probability)), mask.clone()
        if len(list_tensors((args, kwargs))) != name.endswith(("_", "_like")):  # these read only one tensor's shape
            self.obstacle = f"it draws random numbers with {operator}"
            return operator(*args, **kwargs)
        draw = partial(operator, *map_leaves(torch.empty_like, args, Tensor), **kwargs)
        (noise,) = self.add_provider(lambda: [draw()])
        with self:
            return args[0].copy_(noise) if name.endswith("_") else noise.clone()

    def _add_node(self, operator: str, args: Any, kwargs: Any, result: Any) -> None:
        args, kwargs = map_leaves(self._get_name, (args, kwargs), Tensor)
        self._nodes.append(Node(operator, args, kwargs, [self._add_tensor(tensor) for tensor in list_tensors(result)]))

    def _add_tensor(self, tensor: Tensor) -> Variable:
        if id(tensor) not in self._names:
            self._names[id(tensor)] = Variable(f"v{len(self._tensors)}")
            self._tensors.append(tensor)
        return self._names[id(tensor)]

    def _get_name(self, tensor: Tensor) -> Variable:
        if id(tensor) not in self._names:
            self.state.append(tensor)
        return self._add_tensor(tensor)


class _FunctionMode(TorchFunctionMode):
    """Sees the calls that reach no operator, or that read values before they do."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in HOST_READS:
            self._recorder.obstacle = f"it reads a tensor with {function.__name__}"
        return FUNCTION_REWRITES.get(function, function)(*args, **kwargs or {})


def _is_integer_indexing(operator: Any, args: Any) -> bool:
    return operator is torch.ops.aten.index.Tensor and all(index.dtype == torch.long for index in list_tensors(args[1]))


def _get_host_random_state() -> tuple[Any, ...]:
    _, key, *position = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(key).tobytes(), position
