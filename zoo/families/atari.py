"""The Arcade Learning Environment, under the `atari:` protocol or under an Atari wrapper."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from explore_wrappers.envs.atari import PROTOCOL, ResumeAfterLifeLoss, clip_reward, describe_protocol, make_atari
from explore_wrappers.utils.introspection import get_constructor_parameters
from zoo.families.base import EnvFactory, EnvFamily, EnvSettings, NativePort, TrustedKwargs, Wrappers

# Ids such as Pong-v4, which only the game's name identifies until ale_py is imported.
UNQUALIFIED_ID_PATTERN = (
    r"(Adventure|AirRaid|Alien|Amidar|Assault|Asterix|Asteroids|Atlantis|BankHeist|BattleZone|BeamRider|"
    r"Berzerk|Bowling|Boxing|Breakout|Carnival|Centipede|ChopperCommand|CrazyClimber|Defender|DemonAttack|"
    r"DoubleDunk|ElevatorAction|Enduro|FishingDerby|Freeway|Frostbite|Gopher|Gravitar|Hero|IceHockey|Jamesbond|"
    r"JourneyEscape|Kangaroo|Krull|KungFuMaster|MontezumaRevenge|MsPacman|NameThisGame|Phoenix|Pitfall|Pong|Pooyan|"
    r"PrivateEye|Qbert|Riverraid|RoadRunner|Robotank|Seaquest|Skiing|Solaris|SpaceInvaders|StarGunner|Tennis|"
    r"TimePilot|Tutankham|UpNDown|Venture|VideoPinball|WizardOfWor|YarsRevenge|Zaxxon)(-ram)?-v[04]"
)


class AtariFamily(EnvFamily):
    """Trains on clipped rewards, and evaluates on complete games with unclipped rewards."""

    def find_port(self, config: EnvSettings, thread_count: int) -> NativePort | None:
        from explore_wrappers.sb3.vec_envs.atari import AtariPool, VecClipReward

        if config.atari == "pixels" and config.env_kwargs.keys() <= PROTOCOL.keys():
            return NativePort(partial(AtariPool, config.env_id, config.n_envs, thread_count), wrap=VecClipReward)
        return None

    def describe_protocol(self, config: EnvSettings) -> str | None:
        return describe_protocol(config.atari, **config.env_kwargs) if config.atari else None

    def adapt_factory(self, factory: EnvFactory, spec: EnvSpec, config: EnvSettings, wrappers: Wrappers) -> EnvFactory:
        from stable_baselines3.common.atari_wrappers import AtariWrapper

        frame_skips = [
            _get_argument(wrapper, kwargs, "frame_skip")
            for wrapper, kwargs in wrappers
            if wrapper in (AtariWrapper, gym.wrappers.AtariPreprocessing)
        ]
        is_atari = self.matches_id(spec.id)
        if config.atari:
            if frame_skips or not is_atari:
                raise ValueError(
                    f"{config.source}: `atari: {config.atari}` preprocesses an Atari id such as ALE/Freeway-v5, "
                    "in place of an Atari wrapper. Set atari: null, or remove the wrapper."
                )
            return partial(make_atari, observe=config.atari)
        if is_atari and "frameskip" not in config.env_kwargs and any(skip > 1 for skip in frame_skips):
            return partial(factory, frameskip=1)  # the wrapper's skip of 4 times a v5 id's own 4 would be 16
        return factory

    def adapt_wrappers(self, wrappers: Wrappers, env: gym.Env, config: EnvSettings, training: bool) -> Wrappers:
        if not training:
            return list(_adapt_for_evaluation(wrappers, env))
        return [(gym.wrappers.TransformReward, {"func": clip_reward}), *wrappers] if config.atari else wrappers


def _get_argument(wrapper: type, kwargs: dict[str, Any], name: str) -> Any:
    return kwargs.get(name, get_constructor_parameters(wrapper)[name].default)


def _adapt_for_evaluation(wrappers: Wrappers, env: gym.Env) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield `wrappers`, configured so that an episode is a complete game with unclipped rewards."""
    from stable_baselines3.common.atari_wrappers import AtariWrapper, EpisodicLifeEnv, FireResetEnv

    for wrapper, kwargs in wrappers:
        if wrapper is AtariWrapper:
            yield wrapper, kwargs | {"terminal_on_life_loss": False, "clip_reward": False}
            if _get_argument(wrapper, kwargs, "terminal_on_life_loss"):
                has_fire = "FIRE" in env.unwrapped.get_action_meanings()  # type: ignore[attr-defined]
                yield ResumeAfterLifeLoss, {"press_fire": has_fire}
        elif wrapper is EpisodicLifeEnv:
            yield ResumeAfterLifeLoss, {"press_fire": any(other is FireResetEnv for other, _ in wrappers)}
        else:
            yield wrapper, kwargs


ATARI = AtariFamily(
    id_pattern=r"^ALE/|(NoFrameskip|Deterministic)-v\d+$",
    ambiguous_id_pattern=UNQUALIFIED_ID_PATTERN,
    module="ale_py",
    extra="atari",
    deterministic=False,
    evaluation_step_limit=27_000,  # 108,000 frames at a frame skip of 4
    trusted_kwargs=TrustedKwargs({"obs_type"}),
    trusted_code={
        "explore_wrappers.envs.atari": "venture_cell",
        "gymnasium.wrappers": "AtariPreprocessing",
        "stable_baselines3.common.atari_wrappers": (
            "AtariWrapper ClipRewardEnv EpisodicLifeEnv FireResetEnv MaxAndSkipEnv NoopResetEnv StickyActionEnv "
            "WarpFrame"
        ),
    },
)
