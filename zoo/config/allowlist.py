"""What a stored config may use without `--trust-code`: none of it runs arbitrary code or writes a file.

Each module in `zoo/families/` adds the kwargs and the code of its own simulator.
"""

import re

from zoo.families import FAMILIES
from zoo.families.base import TrustedKwargs
from zoo.utils.module_names import get_package

_FAMILY_KWARGS = {
    family.module: family.trusted_kwargs for family in FAMILIES.values() if family.trusted_kwargs is not None
}
# By the package of an id's entry point.
ENV_PACKAGES = {
    "explore_wrappers": TrustedKwargs({"layout", "spawn"}),
    "gymnasium": TrustedKwargs({"map_name", "desc"}),
} | {get_package(module): kwargs for module, kwargs in _FAMILY_KWARGS.items()}
# Modules whose import only registers ids.
ENV_MODULES = {*ENV_PACKAGES, *_FAMILY_KWARGS}

# Parameters of agents, bonuses and wrappers whose text is a choice or an observation key, never a name or a path.
TEXT_KWARGS = {
    *(
        "compile",
        "coef",
        "ent_coef",
        "target_entropy",
        "train_freq",
        "goal_selection_strategy",
        "frame_stack",
        "device",
    ),
    *("variance", "risk_measure", "normalize_bonus", "normalize", "form", "cnn", "precision", "variant", "keys"),
    *("norm_obs_keys", "info_keywords", "reset_keywords", "filter_keys", "stats_key", "padding_type", "channels_order"),
    *("dtype", "dict_time_key", "policy", "algo", "atari", "noise_type", "restore"),
}
PLAIN_TEXT = re.compile(r"[\w -]*|auto_[\d.]+")
# What a number, a schedule or a boolean looks like before it is converted to its parameter's type.
VALUE_TEXT = re.compile(r"(lin_)?[-+]?\.?\d[\d_.]*(e[-+]?\d+)?|true|false|yes|no|on|off|none|null", re.IGNORECASE)

# Classes and functions, by a module that exports them.
CODE = {
    "explore_wrappers": (
        "add_bonus AutoBonus BonusWrapper CountBonus ExemplarBonus HashBonus ICMBonus PseudoCountBonus "
        "RNDBonus VIMEBonus"
    ),
    "explore_wrappers.envs.noisy_tv": "NoisyTV",
    "explore_wrappers.envs.scaled_reward": "ScaledReward",
    "explore_wrappers.sb3": (
        "BonusReplayBuffer CompactReplayBuffer FourierFeatures GridCNN MiniGridCNN SmallCNN VehicleSetExtractor "
        "QRDQNPolicy QRDQNCnnPolicy QRDQNMultiInputPolicy DLTVPolicy DLTVCnnPolicy DLTVMultiInputPolicy "
        "BootstrappedPolicy BootstrappedCnnPolicy BootstrappedMultiInputPolicy "
        "IntrinsicPolicy IntrinsicCnnPolicy IntrinsicMultiInputPolicy "
        "IntrinsicLstmPolicy IntrinsicCnnLstmPolicy IntrinsicMultiInputLstmPolicy "
        "VPCPolicy VPCCnnPolicy VPCMultiInputPolicy VPCLstmPolicy VPCCnnLstmPolicy VPCMultiInputLstmPolicy"
    ),
    "gymnasium.wrappers": (
        "AddWhiteNoise Autoreset ClipAction ClipReward DelayObservation DiscretizeAction "
        "DiscretizeObservation DtypeObservation FilterObservation FlattenObservation FrameStackObservation "
        "GrayscaleObservation MaxAndSkipObservation NormalizeReward ObstructView OrderEnforcing "
        "RecordEpisodeStatistics RepeatAction RescaleAction RescaleObservation ReshapeObservation ResizeObservation "
        "StickyAction TimeAwareObservation TimeLimit"
    ),
    "sb3_contrib.common.wrappers": "TimeFeatureWrapper",
    "stable_baselines3.common.buffers": (
        "DictReplayBuffer DictRolloutBuffer NStepReplayBuffer ReplayBuffer RolloutBuffer"
    ),
    "stable_baselines3.common.policies": "ActorCriticCnnPolicy ActorCriticPolicy MultiInputActorCriticPolicy",
    "stable_baselines3.common.sb2_compat.rmsprop_tf_like": "RMSpropTFLike",
    "stable_baselines3.common.torch_layers": "CombinedExtractor FlattenExtractor NatureCNN",
    "stable_baselines3.common.vec_env": "VecCheckNan VecExtractDictObs VecFrameStack VecTransposeImage",
    "stable_baselines3.her": "HerReplayBuffer",
    "torch.nn": (
        "CELU ELU GELU Hardsigmoid Hardswish Hardtanh Identity LeakyReLU Mish PReLU ReLU ReLU6 SELU SiLU Sigmoid "
        "Softplus Softsign Tanh"
    ),
    "torch.optim": "Adadelta Adagrad Adam AdamW Adamax ASGD NAdam RAdam RMSprop SGD",
    "zoo.builders.frame_stack": "VecPaddedFrameStack",
}
CODE_MODULES = {
    name: module
    for code in (CODE, *(family.trusted_code for family in FAMILIES.values()))
    for module, names in code.items()
    for name in names.split()
}
PACKAGES = {get_package(module) for module in (*CODE_MODULES.values(), *ENV_MODULES)}
