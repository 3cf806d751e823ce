"""Random network distillation (Burda et al. 2018)."""

from typing import Any

import numpy as np
from gymnasium import spaces
from torch import Tensor, nn

from explore_wrappers.bonuses.base import select_inputs
from explore_wrappers.bonuses.common.neural import NetworkOutput, NeuralBonus
from explore_wrappers.features.inputs import Inputs
from explore_wrappers.nn.networks import MLP, UserEncoder, compute_output_width, initialize_weights, make_encoder
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_number


class RND(NeuralBonus):
    """The mean squared error of a trained predictor against a frozen random target, on the next state.

    Unlike the authors' code, weights are He-normal with random biases, since a ReLU network without biases mostly
    encodes the direction of a low-dimensional state. Input statistics start from the space's bounds, since a wrapper
    must not step the env for a warm-up.

    Args:
        encoder: A torch module, or a function that returns one, to use for the target and the predictor.
        features: The output width. None uses 128, or 512 for images.
        hidden: The width of the hidden layers.
        extra_layers: The number of layers that the predictor has in addition to the target's.
        cnn: The image encoder: "nature" or "small". Images with a side below 36 use "small".
        image_size: The maximum image side. Larger sides are downsampled.
        frame_stack: The number of frames in a stacked image. Only the newest is read.
        with_actions: Score state-action pairs instead of next states.

    References:
        Burda et al. 2018, "Exploration by Random Network Distillation".
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        encoder: UserEncoder | None = None,
        features: int | None = None,
        hidden: int = 128,
        extra_layers: int = 2,
        cnn: str = "nature",
        image_size: int = 84,
        frame_stack: int = 1,
        with_actions: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        check_number("extra_layers", extra_layers, 0, integer=True)
        self.with_actions = with_actions
        inputs = Inputs(self.get_input_leaves(with_actions), image_size, frame_stack=frame_stack)
        if features is None:
            features = 512 if inputs.has_images else 128
        with self.build_networks(inputs) as networks:
            self.target = make_encoder(inputs.shapes, encoder, cnn, hidden, features).requires_grad_(False)
            self.predictor = make_encoder(inputs.shapes, encoder, cnn, hidden, features).requires_grad_(True)
            networks.update({"target": self.target, "predictor": self.predictor})
            self.head = None
            if extra_layers:
                self.head = networks["head"] = MLP(
                    *[compute_output_width(self.target, inputs.shapes)] * (extra_layers + 1)
                )
            # The target keeps the weights of a user's encoder, so only the predictor is reinitialized.
            (networks if encoder is None else self.predictor).apply(initialize_weights)

    def read_inputs(self, batch: Transitions) -> list[np.ndarray]:
        return self.inputs.read(select_inputs(batch, self.with_actions))

    def forward(self, input_tensors: list[Tensor], *extra_inputs: Any) -> NetworkOutput:
        # Training reuses the target's output, so the target runs once per state.
        training_batch = self.target.forward(*input_tensors).float(), *input_tensors
        return NetworkOutput(self.compute_squared_errors(*training_batch).mean(dim=1), training_batch)

    def compute_loss(self, *training_batch: Tensor) -> Tensor:
        return self.compute_squared_errors(*training_batch).mean()

    def compute_squared_errors(self, target: Tensor, *input_tensors: Tensor) -> Tensor:
        """Return the predictor's squared error against `target`, shape (n, features)."""
        prediction = self.predictor.forward(*input_tensors)
        if self.head is not None:
            prediction = self.head.forward(prediction.relu())
        return nn.functional.mse_loss(prediction, target, reduction="none")
