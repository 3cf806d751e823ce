"""ale-py's native vector env, as an SB3 VecEnv with the observations and rewards of `make_atari`."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from explore_wrappers.envs.atari import FRAME_SKIP, PROTOCOL, SCREEN_SIZE, clip_reward
from explore_wrappers.sb3.vec_envs.native import NativeVecEnv
from explore_wrappers.utils.introspection import import_extra


class AtariPool(NativeVecEnv):
    """Atari from pixels. The native env cannot read RAM.

    Args:
        env_id: An Atari id, such as "ALE/Pong-v5".
        n_envs: Number of envs.
        threads: Emulator threads, capped at `n_envs`. With 0, ale-py chooses.
        **protocol: Overrides of `PROTOCOL`.
    """

    simulator = "ale-vector"

    def __init__(self, env_id: str, n_envs: int, threads: int = 0, **protocol: Any) -> None:
        import_extra("ale_py", "atari")
        from ale_py.vector_env import AtariVectorEnv

        settings = {key: type(value)(protocol.pop(key, value)) for key, value in PROTOCOL.items()}
        if protocol:
            raise ValueError(f"Unknown AtariPool options: {', '.join(protocol)}. Choose from: {', '.join(PROTOCOL)}.")
        self.pool = AtariVectorEnv(
            gym.spec(env_id).kwargs["game"],
            n_envs,
            num_threads=min(threads, n_envs),
            autoreset_mode="SameStep",
            img_height=SCREEN_SIZE,
            img_width=SCREEN_SIZE,
            stack_num=1,
            frameskip=FRAME_SKIP,
            noop_max=0,
            use_fire_reset=False,
            reward_clipping=False,
            **settings,  # type: ignore[arg-type]
        )
        super().__init__(n_envs, self.pool.single_observation_space, self.pool.single_action_space)

    def reset(self) -> np.ndarray:
        seed = self._seeds[0]
        self._reset_seeds()
        return self.pool.reset(seed=None if seed is None else seed % 2**30)[0]  # ALE's seeds are signed 32-bit

    def step_async(self, actions: np.ndarray) -> None:
        self.pool.send(np.asarray(actions, np.int64))

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, terminated, truncated, raw_info = self.pool.recv()
        infos: list[dict[str, Any]] = [{"lives": lives} for lives in raw_info["lives"].tolist()]
        dones = terminated | truncated
        for index in dones.nonzero()[0]:
            infos[index]["terminal_observation"] = raw_info["final_obs"][index]
            infos[index]["TimeLimit.truncated"] = not terminated[index]
        return obs, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.pool.close()


class VecClipReward(VecEnvWrapper):
    """Clips rewards to their sign. Apply it outside the monitor, which records raw scores, and inside any bonus."""

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        return obs, clip_reward(rewards), dones, infos
