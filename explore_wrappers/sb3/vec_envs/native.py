"""Base class of the VecEnvs whose envs are implemented in C++."""

from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices


class NativeVecEnv(VecEnv):
    render_mode = None
    simulator: str  # the name recorded in a run's result

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError(f"{type(self).__name__} cannot set {attr_name!r} on C++ envs. Use a DummyVecEnv.")

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list:
        raise NotImplementedError(f"{type(self).__name__} cannot call {method_name!r} on C++ envs. Use a DummyVecEnv.")

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
