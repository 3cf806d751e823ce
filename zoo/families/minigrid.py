"""MiniGrid and BabyAI."""

from functools import partial

import gymnasium as gym
from gymnasium import spaces

from explore_wrappers.envs.minigrid import MiniGridInfo, OneHotView
from zoo.families.base import EnvFamily, EnvSettings, NativePort, TrustedKwargs

NUMERIC_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class MiniGridFamily(EnvFamily):
    """One-hot encodes the agent's view, and drops the text of the mission."""

    def find_port(self, config: EnvSettings, thread_count: int) -> NativePort | None:
        from explore_wrappers.sb3.vec_envs.minigrid import PORTED_IDS, MiniGridPool

        if config.env_id in PORTED_IDS and not config.env_kwargs:
            return NativePort(partial(MiniGridPool, config.env_id, config.n_envs), "envpool")
        return None

    def adapt_simulator(self, env: gym.Env) -> gym.Env:
        is_minigrid = hasattr(env.unwrapped, "agent_pos") and hasattr(env.unwrapped, "mission")
        return MiniGridInfo(env) if is_minigrid else env

    def adapt_observations(self, env: gym.Env, config: EnvSettings) -> gym.Env:
        from explore_wrappers.features.leaves import GridCodes, find_leaves

        space = env.observation_space
        if not (isinstance(space, spaces.Dict) and "mission" in space.spaces and "direction" in space.spaces):
            return env
        numeric_keys = [key for key in space if isinstance(space[key], NUMERIC_SPACES)]
        extra_keys = [key for key in numeric_keys if config.minigrid_extras and key not in ("image", "direction")]
        if any(isinstance(leaf, GridCodes) for leaf in find_leaves(space, strict=False)):
            return OneHotView(env, extra_keys)
        if "mission" in extra_keys:
            return env
        return gym.wrappers.FilterObservation(env, [key for key in space if key != "mission"])


MINIGRID = MiniGridFamily(
    id_pattern=r"^(MiniGrid|BabyAI)-",
    module="minigrid",
    extra="minigrid",
    deterministic=False,  # under partial observability, a deterministic policy can loop
    trusted_kwargs=TrustedKwargs({"obj_type", "action_kinds", "instr_kinds"}),
    trusted_code={
        "explore_wrappers.envs.minigrid": "ahead_and_in_hand",
        "minigrid.wrappers": (
            "ActionBonus DictObservationSpaceWrapper DirectionObsWrapper FlatObsWrapper FullyObsWrapper ImgObsWrapper "
            "NoDeath OneHotPartialObsWrapper PositionBonus ReseedWrapper RGBImgObsWrapper RGBImgPartialObsWrapper "
            "StochasticActionWrapper SymbolicObsWrapper ViewSizeWrapper"
        ),
    },
)
