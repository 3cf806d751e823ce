"""The base class of bonuses that are functions of (features, action, next features)."""

from abc import abstractmethod
from typing import Any, ClassVar

from torch import Tensor, nn

from explore_wrappers.bonuses.common.neural import NetworkOutput, NeuralBonus
from explore_wrappers.features.inputs import Actions, Inputs
from explore_wrappers.features.leaves import find_leaves
from explore_wrappers.nn.dynamics_models import InverseModel
from explore_wrappers.nn.networks import UserEncoder, compute_output_width, make_encoder, make_random_encoder
from explore_wrappers.transitions import Transitions


class DynamicsBonus(NeuralBonus):
    """A subclass implements `compute_output`. By default, only an inverse model trains the encoder.

    Args:
        encoder: A torch module, or a function that returns one, to use instead of the default encoder.
        features: The width of the features. None uses 64 for vectors (32 in NGU), and the CNN's output for images:
            288 at 42 x 42.
        hidden: The width of the hidden layers. None uses 128, or 256 for images.
        cnn: The image encoder: "small" or "nature".
        image_size: The maximum image side. Larger sides are downsampled.
    """

    trains_encoder: ClassVar[bool] = True
    vector_features: ClassVar[int] = 64

    def __init__(
        self,
        *spaces: Any,
        encoder: UserEncoder | None = None,
        features: int | None = None,
        hidden: int | None = None,
        cnn: str = "small",
        image_size: int = 42,
        **options: Any,
    ) -> None:
        super().__init__(*spaces, **options)
        self.actions = Actions(find_leaves(self.action_space))
        inputs = Inputs(self.get_input_leaves(), image_size)
        if features is None and inputs.has_vector:
            features = self.vector_features
        if hidden is None:
            hidden = 256 if inputs.has_images else 128
        with self.build_networks(inputs) as networks:
            encoder_factory = make_encoder if self.trains_encoder else make_random_encoder
            self.encoder = networks["encoder"] = encoder_factory(inputs.shapes, encoder, cnn, hidden, features)
            if not self.trains_encoder:
                self.encoder.requires_grad_(False)
            self.features = compute_output_width(self.encoder, inputs.shapes)
            networks.update(self.build_models(hidden))

    def build_models(self, hidden: int) -> dict[str, nn.Module]:
        """Return the models that operate on the features, by name."""
        self.inverse_model = InverseModel(self.features, self.actions, hidden)
        return {"inverse_model": self.inverse_model}

    @abstractmethod
    def compute_output(self, phi: Tensor, actions: Tensor, next_phi: Tensor) -> Tensor:
        """Return `NetworkOutput.output` from the features, shape (n, features), and the encoded actions."""

    def compute_model_loss(self, phi: Tensor, actions: Tensor, next_phi: Tensor) -> Tensor:
        """Return the scalar training loss. The arguments are as in `compute_output`."""
        return self.inverse_model.compute_error(phi, actions, next_phi).mean()

    def read_extra_inputs(self, batch: Transitions) -> tuple[Any, ...]:
        return self.read_previous_state(batch), self.to_tensor(self.actions.read(batch.actions))

    def forward(self, input_tensors: list[Tensor], *extra_inputs: Any) -> NetworkOutput:
        previous, actions = extra_inputs
        (obs_tensors, phi), next_encoding = self.encode_transition(previous, input_tensors, self.encoder.forward)
        next_phi = next_encoding.output
        states = (*obs_tensors, *input_tensors) if self.trains_encoder else (phi.float(), next_phi.float())
        return NetworkOutput(self.compute_output(phi, actions, next_phi), (actions, *states), next_encoding)

    def compute_loss(self, *training_batch: Tensor) -> Tensor:
        actions, *states = training_batch
        if self.trains_encoder:
            half = len(states) // 2
            states = [self.encoder.forward(*states[:half]), self.encoder.forward(*states[half:])]
        return self.compute_model_loss(states[0], actions, states[1])
