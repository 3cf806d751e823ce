"""The other families in rl-baselines3-zoo's hyperparameter files and in the suites. They need no hooks."""

import sys

import gymnasium as gym

from zoo.families.base import EnvFamily, TrustedKwargs


class MinAtarFamily(EnvFamily):
    """Calls `register_envs`, since importing MinAtar registers no id."""

    def import_simulator(self, env_id: str) -> None:
        super().import_simulator(env_id)
        if not any(spec.namespace == "MinAtar" for spec in gym.registry.values()):
            sys.modules[self.module].register_envs()


NO_VELOCITY = EnvFamily(id_pattern=r"NoVel-v\d+$", module="rl_zoo3.import_envs", distribution="rl-zoo3")
BOX2D = EnvFamily(id_pattern=r"^(LunarLander|BipedalWalker|CarRacing)", module="Box2D", extra="box2d")
BULLET = EnvFamily(id_pattern=r"Bullet\w*Env-v\d+$", module="pybullet_envs_gymnasium")
ROBOTICS = EnvFamily(
    id_pattern=r"^(Fetch[A-Z]|(Point|Ant)Maze_)",
    module="gymnasium_robotics",
    extra="benchmark",
    trusted_kwargs=TrustedKwargs(
        {"maze_map", "reward_type"}, {"maze_map", "reward_type", "continuing_task", "reset_target", "max_episode_steps"}
    ),
)
MINATAR = MinAtarFamily(
    id_pattern=r"^MinAtar/",
    module="minatar.gym",
    extra="benchmark",
    # Without `game`, which names a module to import.
    trusted_kwargs=TrustedKwargs(set(), {"sticky_action_prob", "difficulty_ramping", "max_episode_steps"}),
)
DONKEY = EnvFamily(id_pattern=r"^donkey-", module="gym_donkeycar", distribution="gym-donkeycar")
