"""ViZDoom, and the `explore/Doom*` tasks that are built on it."""

from zoo.families.base import EnvFamily, TrustedKwargs

DOOM = EnvFamily(
    id_pattern=r"^(Vizdoom|explore/Doom)",
    module="vizdoom.gymnasium_wrapper",
    extra="doom",
    deterministic=False,  # under partial observability, a deterministic policy can loop
    steps_in_threads=True,
    trusted_kwargs=TrustedKwargs(
        text_keys=set(),
        allowed_keys={
            *("max_episode_steps", "frame_skip", "max_buttons_pressed", "use_multi_binary_action_space"),
            *("treat_episode_timeout_as_truncation", "episode_timeout", "living_reward", "death_penalty", "doom_skill"),
        },
    ),
)
