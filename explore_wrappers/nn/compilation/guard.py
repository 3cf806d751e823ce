"""Detects changes to the Python state that a recorded graph depends on."""

import inspect
from collections.abc import Callable, Collection
from operator import attrgetter, getitem, is_
from typing import Any

from gymnasium import spaces
from torch import Tensor, nn
from torch.optim import Optimizer

from explore_wrappers.nn.compilation.graph import list_tensors

SCALAR_TYPES = (bool, int, float, str, type(None))
LIBRARIES = ("explore_wrappers", "stable_baselines3", "sb3_contrib", "abc", "builtins")
MAX_OBJECTS = 20_000  # a module can refer to anything, such as the whole program
HOOK_ATTRIBUTES = {
    *("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"),
    *("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks"),
}
# No result depends on these. SB3's `action_dist` holds intermediate values, which each call replaces.
SKIPPED_ATTRIBUTES = {*vars(nn.Module()), "in_features", "out_features", "_opt_called", "action_dist"} - {
    *HOOK_ATTRIBUTES,
    *("training", "_parameters", "_buffers", "_modules"),
}
_get_requires_grad = attrgetter("requires_grad")
_get_tensor_hooks = attrgetter("_backward_hooks")


class Guard:
    """A snapshot of the public scalars of `owner`, and of the scalars and structure of its modules and optimizers.

    Args:
        owner: An algorithm or a bonus.
        ignored: Attributes of `owner` that the graph does not depend on, unless a user's subclass names them.
        state: The tensors that the graph refers to.
        has_seen: Whether the recorded call used or created a tensor.

    Attributes:
        obstacle: Why the graph cannot replace the method, or None.
    """

    def __init__(
        self, owner: Any, ignored: Collection[str], state: list[Tensor], has_seen: Callable[[Tensor], bool]
    ) -> None:
        self._other_tensors: list[Tensor] = []
        self._entries: list[tuple[Any, Any, Any]] = []
        self._collections: list[Collection[Any]] = []
        self._state, self._state_ids, self._visited = state, set(map(id, state)), {id(owner)}
        self._parameters = [tensor for tensor in state if tensor.requires_grad]
        self._has_foreign_hooks = any(map(_get_tensor_hooks, self._parameters))
        subclass_names = _list_names_in_subclasses(owner)
        for name, value in vars(owner).items():
            is_setting = isinstance(value, SCALAR_TYPES) and not name.startswith("_")
            is_input = is_setting or isinstance(value, nn.Module | Optimizer | Tensor)
            if name in subclass_names or (is_input and name not in ignored):
                self._visit(vars(owner), name)
        self._containers, self._keys, self._values = zip(*self._entries, strict=True)
        self._summary = self._summarize()
        self.obstacle: str | None = None
        if self._has_foreign_hooks:
            self.obstacle = "a module, parameter or optimizer has a hook"
        elif len(self._visited) > MAX_OBJECTS or not self._state_ids <= set(map(id, self._values)):
            self.obstacle = "it uses state outside its modules and optimizers"
        elif any(map(has_seen, self._other_tensors)):
            self.obstacle = "a module stores an intermediate tensor"
        self._other_tensors.clear()

    def is_valid(self) -> bool:
        """Return whether the state is as it was at construction. Tensors may have new values."""
        try:
            values = list(map(getitem, self._containers, self._keys))
        except LookupError:
            return False
        is_same = all(map(is_, values, self._values)) or all(map(_is_same, values, self._values))
        return is_same and self._summarize() == self._summary

    def _summarize(self) -> list[Any]:
        return [
            *map(len, self._collections),
            *map(Tensor.data_ptr, self._state),
            *map(_get_requires_grad, self._state),
            any(map(_get_tensor_hooks, self._parameters)),
        ]

    def _visit(self, container: Any, key: Any) -> None:
        value = container[key]
        if key in HOOK_ATTRIBUTES:
            self._collections.append(value)
            # This package's hooks have no side effects.
            packages = {getattr(hook, "__module__", "").partition(".")[0] for hook in value.values()}
            self._has_foreign_hooks |= bool(packages - {"explore_wrappers"})
            return
        is_registry = key in ("_parameters", "_buffers", "_modules")  # a module never replaces these
        is_structure = isinstance(value, nn.Module | Optimizer | dict | list | tuple) and not is_registry
        if is_structure or isinstance(value, SCALAR_TYPES) or id(value) in self._state_ids:
            self._entries.append((container, key, value))
        elif isinstance(value, Tensor):
            self._other_tensors.append(value)
        is_opaque = isinstance(value, (*SCALAR_TYPES, Tensor, type, spaces.Space))
        if is_opaque or id(value) in self._visited or len(self._visited) > MAX_OBJECTS:
            return
        self._visited.add(id(value))
        if isinstance(value, dict | list) and (value or not is_registry):
            self._collections.append(value)
        children: Any = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", {})
        skipped = self._list_skipped_keys(value)
        for child_key in children if isinstance(children, dict) else range(len(children)):
            if child_key not in skipped:
                self._visit(children, child_key)

    def _list_skipped_keys(self, value: Any) -> Collection[str]:
        if isinstance(value, Optimizer) and self._state_ids.isdisjoint(map(id, list_tensors(value.state))):
            return {"state", *SKIPPED_ATTRIBUTES}  # action selection does not depend on it
        if isinstance(value, dict):
            return ("lr",) if "params" in value else ()  # a parameter group's learning rate is an input of the graph
        return SKIPPED_ATTRIBUTES


def _list_names_in_subclasses(owner: Any) -> set[str]:
    """Return the attribute names in the methods of the user's classes, any of which the graph may have frozen."""
    classes = [cls for cls in type(owner).__mro__ if cls.__module__.partition(".")[0] not in LIBRARIES]
    members = [inspect.unwrap(getattr(member, "fget", member)) for cls in classes for member in vars(cls).values()]
    codes = [member.__code__ for member in members if inspect.isfunction(member)]
    for code in codes:  # grows by the nested functions
        codes += filter(inspect.iscode, code.co_consts)
    return {name for code in codes for name in code.co_names}


def _is_same(value: Any, expected: Any) -> bool:
    is_scalar = isinstance(value, SCALAR_TYPES) and type(value) is type(expected)
    return value == expected if is_scalar else value is expected
