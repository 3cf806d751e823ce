"""The declaration of an env family: its ids, its dependency, its defaults and its construction hooks."""

import importlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from explore_wrappers.utils.introspection import import_extra
from zoo.utils.module_names import get_entry_point_package, get_package

EnvFactory = Callable[..., gym.Env]  # called like `gym.make`
Wrappers = list[tuple[Any, dict[str, Any]]]  # each wrapper's class and kwargs, innermost first


class EnvSettings(Protocol):
    """The fields of a `RunConfig` that the hooks read."""

    n_envs: int
    env_kwargs: dict[str, Any]
    minigrid_extras: bool
    source: str

    @property
    def atari(self) -> str | None: ...

    @property
    def env_id(self) -> str: ...


class TrustedKwargs(NamedTuple):
    """The `env_kwargs` that a stored config may set without `--trust-code`.

    Attributes:
        text_keys: The keys whose value may be a string.
        allowed_keys: The only keys that may be set, for a constructor that forwards kwargs to an engine.
            None allows any key with a numeric or boolean value.
    """

    text_keys: set[str]
    allowed_keys: set[str] | None = None


class NativePort(NamedTuple):
    """A vectorized reimplementation of a simulator, for training.

    Attributes:
        make: Returns the `VecEnv`, given the config's `env_kwargs` as keyword arguments.
        required_module: Without `fast: true`, the port is used only if this module is installed.
        wrap: Applied above the `VecMonitor`, so that logged returns exclude its effect.
    """

    make: Callable[..., Any]
    required_module: str | None = None
    wrap: Callable[[Any], Any] | None = None


@dataclass(frozen=True, kw_only=True)
class EnvFamily:
    """A group of env ids that share a simulator. A subclass overrides the hooks that it needs.

    Every family's `adapt_*` hooks run on every env, because users build envs on a simulator under ids of their own.
    Each returns its first argument unless it recognises the env. A family's module must not import torch or the
    simulator at module level.

    Attributes:
        id_pattern: A regular expression that is searched for in the env id.
        module: The module whose import registers the ids, or that their entry points need.
        extra: The extra of this package that installs `module`, if there is one.
        distribution: The PyPI name to suggest if there is no `extra`.
        ambiguous_id_pattern: Matches entire ids that belong to the family unless another package registered them.
        deterministic: The default of the `deterministic` setting.
        evaluation_step_limit: The default of `eval_max_steps` for an env without a step limit.
        steps_in_threads: Whether `step` waits on another process, so that threads speed up a vector env.
        trusted_kwargs: None means that loading a config with an env of `module`'s package needs `--trust-code`.
        trusted_code: Space-separated names by module: what a stored config may import without `--trust-code`.
    """

    id_pattern: str
    module: str
    extra: str | None = None
    distribution: str | None = None
    ambiguous_id_pattern: str | None = None
    deterministic: bool = True
    evaluation_step_limit: int | None = None
    steps_in_threads: bool = False
    trusted_kwargs: TrustedKwargs | None = None
    trusted_code: Mapping[str, str] = field(default_factory=dict)

    def is_ambiguous_id(self, env_id: str) -> bool:
        """Return whether only the registry can tell if `env_id` belongs to this family."""
        return self.ambiguous_id_pattern is not None and re.fullmatch(self.ambiguous_id_pattern, env_id) is not None

    def matches_id(self, env_id: str) -> bool:
        """Return whether `env_id`, which has no `module:` prefix, belongs to this family."""
        if self.is_ambiguous_id(env_id):
            spec = gym.registry.get(env_id)
            return spec is None or get_entry_point_package(spec) == get_package(self.module)
        return re.search(self.id_pattern, env_id) is not None

    def import_simulator(self, env_id: str) -> None:
        """Import `module`, or raise an ImportError with the install command for `env_id`."""
        if self.extra:
            import_extra(self.module, self.extra)
            return
        try:
            importlib.import_module(self.module)
        except ImportError as error:
            command = f"pip install {self.distribution or get_package(self.module)}"
            raise ImportError(f"{env_id} needs {self.module} ({error}): {command}") from error

    def find_port(self, config: EnvSettings, thread_count: int) -> NativePort | None:
        """Return the native port of `config.env_id`, an id of this family, if one supports `config.env_kwargs`."""
        return None

    def describe_protocol(self, config: EnvSettings) -> str | None:
        """Return the sentence that an exported card adds to its evaluation protocol, if `config` needs one."""
        return None

    def adapt_default_kwargs(self, defaults: dict[str, Any], spec: EnvSpec, creator: Any) -> dict[str, Any]:
        """Return the defaults that give the types of `env_kwargs`. `creator` is the entry point of `spec`."""
        return defaults

    def adapt_factory(self, factory: EnvFactory, spec: EnvSpec, config: EnvSettings, wrappers: Wrappers) -> EnvFactory:
        """Return the function that makes the simulator of `spec`, to which `wrappers` will be applied."""
        return factory

    def adapt_simulator(self, env: gym.Env) -> gym.Env:
        """Return `env` with the wrappers that go below the Monitor."""
        return env

    def adapt_wrappers(self, wrappers: Wrappers, env: gym.Env, config: EnvSettings, training: bool) -> Wrappers:
        """Return the wrappers to apply to `env`, the Monitor, for training or else for evaluation."""
        return wrappers

    def adapt_observations(self, env: gym.Env, config: EnvSettings) -> gym.Env:
        """Return `env`, which has all its other wrappers, with an observation space that SB3's policies accept."""
        return env
