"""The adapter for Stable-Baselines3's VecEnv."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecMonitor, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from explore_wrappers.bonuses import Bonus
from explore_wrappers.wrappers.adapter import BonusAdapter
from explore_wrappers.wrappers.her import compute_goal_reward
from explore_wrappers.wrappers.stack import find_layer


class VecBonus(BonusAdapter, VecEnv):
    """Adds one bonus that all sub-envs share.

    It delegates like a VecEnvWrapper without being one: EvalCallback pairs the wrappers of the training and
    evaluation envs one by one, and would fail on this extra layer.

    Args:
        venv: The vector env to wrap.
        name: A registered bonus name, a `Bonus` subclass, or "module:Class".
        monitor: Add a VecMonitor inside, unless `venv` already records episode returns.
        observation_space: The actual space of the observations, if `venv` declares a different one.
        **options: The options of `IntrinsicReward` and of the bonus class.
    """

    def __init__(
        self,
        venv: VecEnv,
        name: str | type[Bonus],
        *,
        monitor: bool = True,
        observation_space: spaces.Space | None = None,
        **options: Any,
    ) -> None:
        if find_layer(venv, VecNormalize) is not None:
            raise ValueError(
                "A bonus outside VecNormalize would never reach a replay buffer. "
                "Use the order VecNormalize(add_bonus(envs, ...))."
            )
        observed_space = observation_space or venv.observation_space
        self._create_bonus(venv, name, observed_space, venv.action_space, venv.num_envs, options)
        self.venv = VecMonitor(venv) if monitor and not _is_monitored(venv) else venv
        super().__init__(venv.num_envs, venv.observation_space, venv.action_space)
        self.metadata = getattr(venv, "metadata", self.metadata)

    def reset(self) -> VecEnvObs:
        seed = getattr(self.unwrapped, "_seeds", [None])[0]  # VecEnv.seed stores them until the reset
        obs = self.venv.reset()
        self.reset_infos = self.venv.reset_infos
        self._record_reset(self._builder.observations.copy_batch(obs), seed)
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = self._builder.actions.copy_batch(actions)
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        builder = self._builder
        final_obs = {index: infos[index]["terminal_observation"] for index in dones.nonzero()[0].tolist()}
        batch = builder.step(self._actions, builder.observations.copy_batch(obs), dones, final_obs)
        return self._finish_step((obs, rewards, dones, infos), self._compute_bonus(batch))

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        def call_inner(*inner_args: Any) -> Any:
            return np.array(self.venv.env_method(method_name, *inner_args, indices=indices, **kwargs))

        if method_name == "compute_reward" and len(args) == 3:  # as HER calls it
            return list(compute_goal_reward(call_inner, self.bonus.extrinsic_coef, *args))
        return self.venv.env_method(method_name, *args, indices=indices, **kwargs)

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        # evaluate_policy cannot see a VecMonitor in here, and would score clipped rewards or single lives.
        if wrapper_class is Monitor and _is_monitored(self.venv):
            return [True for _ in self._get_indices(indices)]
        return self.venv.env_is_wrapped(wrapper_class, indices)

    @property
    def unwrapped(self) -> VecEnv:
        return self.venv.unwrapped

    def __getattr__(self, name: str) -> Any:
        if name == "venv" or name.startswith(("__", "getattr_")):  # SB3 probes for its own lookup methods
            raise AttributeError(name)
        return getattr(self.venv, name)

    seed: Any = VecEnvWrapper.seed
    set_options: Any = VecEnvWrapper.set_options
    close: Any = VecEnvWrapper.close
    render: Any = VecEnvWrapper.render
    get_images: Any = VecEnvWrapper.get_images
    has_attr: Any = VecEnvWrapper.has_attr
    get_attr: Any = VecEnvWrapper.get_attr
    set_attr: Any = VecEnvWrapper.set_attr


def add_vec_bonus(venv: VecEnv, name: str | type[Bonus], **options: Any) -> VecEnv:
    """Add a `VecBonus`, inside any VecNormalize, because off-policy agents store the reward from inside it."""
    normalizer = find_layer(venv, VecNormalize)
    if normalizer is None:
        return VecBonus(venv, name, **options)
    normalizer.venv = VecBonus(normalizer.venv, name, observation_space=_get_input_space(normalizer), **options)
    return venv


def _get_input_space(normalizer: VecNormalize) -> spaces.Space:
    """Return the inner env's space. VecNormalize overwrites each image of a Dict with a float Box, in place."""
    space = normalizer.venv.observation_space
    if not (normalizer.norm_obs and isinstance(space, spaces.Dict)):
        return space
    entries = dict(space)
    for key in normalizer.norm_obs_keys or ():
        shape = space[key].shape or ()
        if len(shape) == 3 and space[key] == spaces.Box(-normalizer.clip_obs, normalizer.clip_obs, shape, np.float32):
            entries[key] = spaces.Box(0, 255, shape, np.uint8)
    return spaces.Dict(list(entries.items()))


def _is_monitored(venv: VecEnv) -> bool:
    return find_layer(venv, VecMonitor) is not None or venv.env_is_wrapped(Monitor)[0]
