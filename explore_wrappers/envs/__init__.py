"""Registration of the `explore/` envs. Each env's module is imported only when it is made."""

from gymnasium import register

register("explore/DeepSea-v0", "explore_wrappers.envs.deep_sea:DeepSea")
register("explore/Drone-v0", "explore_wrappers.envs.drone:Drone", max_episode_steps=100)
register("explore/SurvivalRoom-v0", "explore_wrappers.envs.survival_room:SurvivalRoom")
register("explore/DrivingSafety-v0", "explore_wrappers.envs.driving:DrivingSafety")
for _layout, _steps in (("A", 150), ("B", 400)):
    register(
        f"explore/Maze{_layout}-v0",
        "explore_wrappers.envs.maze:Maze",
        max_episode_steps=_steps,
        kwargs={"layout": _layout},
    )
for _name, _spawn in (("Dense", "dense"), ("Sparse", "sparse"), ("VerySparse", "very_sparse")):
    register(
        f"explore/Doom{_name}-v0", "explore_wrappers.envs.doom:Doom", max_episode_steps=525, kwargs={"spawn": _spawn}
    )

for _name in ("Bernoulli", "Gaussian", "Skewed", "Linear", "Wheel"):
    register(f"explore/{_name}Bandit-v0", f"explore_wrappers.bandits.envs:{_name}Bandit")
