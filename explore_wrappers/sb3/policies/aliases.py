"""Mixins that supply the defaults of a policy alias, such as `CnnLstmPolicy`. List them before the policy class."""

from typing import Any, ClassVar

from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor, NatureCNN

from explore_wrappers.sb3.networks.torso import SmallCNN

DEFAULT_LSTM_HIDDEN_SIZE = 256


class _ExtractorMixin:
    default_extractor_class: ClassVar[type[BaseFeaturesExtractor]]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"features_extractor_class": self.default_extractor_class, **kwargs})


class NatureCnnMixin(_ExtractorMixin):
    """Makes `NatureCNN` the default features extractor."""

    default_extractor_class = NatureCNN


class SmallCnnMixin(_ExtractorMixin):
    """Makes `SmallCNN` the default features extractor."""

    default_extractor_class = SmallCNN


class MultiInputMixin(_ExtractorMixin):
    """Makes `CombinedExtractor` the default features extractor."""

    default_extractor_class = CombinedExtractor


class LstmMixin:
    """Makes `DEFAULT_LSTM_HIDDEN_SIZE` the default `lstm_hidden_size`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("lstm_hidden_size") is None:
            kwargs["lstm_hidden_size"] = DEFAULT_LSTM_HIDDEN_SIZE
        super().__init__(*args, **kwargs)
