"""The optimizer, update schedule and input standardization of neural bonuses."""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from explore_wrappers.bonuses.base import ScoredBatch, StandardBonus, select_inputs
from explore_wrappers.features.inputs import Inputs
from explore_wrappers.features.leaves import Image
from explore_wrappers.nn.compilation.method import Compilable, CompileSetting, check_compile_setting, compilable
from explore_wrappers.nn.compilation.recorder import compute_outside_graph
from explore_wrappers.nn.device_standardizer import DeviceStandardizer
from explore_wrappers.nn.devices import has_bfloat16, select_device
from explore_wrappers.nn.optimization import apply_gradient_step, match_optimizer_layouts
from explore_wrappers.transitions import Batch, Transitions
from explore_wrappers.utils.migration import get_version_1_options
from explore_wrappers.utils.validation import check_choice, check_number

INPUT_CLIP = 5.0
MAX_DEFAULT_BATCH_SIZE = 256
UPDATES_PER_DOUBLING = 1024  # the default batch size doubles when the transition count reaches this many batches
REFIT_VALUES = 2**18  # per update; a subsample of the frames is enough for means and variances
LOSS_WINDOW_SIZE = 16  # gradient steps
# After this many calls, compile="auto" starts a build, and after twice as many it uses it.
MIN_SCORING_CALLS, MIN_UPDATES = 30_000, 2_000


class StateEncoding(NamedTuple):
    """The standardized input tensors of a batch of states, and an encoder's output for them, if it is known."""

    input_tensors: list[Tensor]
    output: Any


class NetworkOutput(NamedTuple):
    """The result of `NeuralBonus.forward`.

    Args:
        output: The raw bonuses, shape (n,), or the values that `score_batch` computes them from.
        training_batch: The arguments of `compute_loss`, with one row per transition.
        next_encoding: The encoding of `next_obs` from `encode_transition`, which the next step reuses.
    """

    output: Tensor
    training_batch: tuple[Tensor, ...]
    next_encoding: StateEncoding | None = None


class ForwardPass(NamedTuple):
    """A neural bonus's `ScoredBatch.encoding`: a `NetworkOutput`, with a NumPy output and the raw input arrays."""

    output: np.ndarray
    input_arrays: list[np.ndarray]
    training_batch: tuple[Tensor, ...]
    next_encoding: StateEncoding | None = None


class NeuralBonus(Compilable, StandardBonus):
    """The base class of neural bonuses.

    A subclass creates its networks inside `build_networks`, and implements `forward` and `compute_loss` as
    functions of tensors.

    Args:
        learning_rate: Adam's learning rate. None uses the method's default: for most, 1e-3 for vectors and the
            papers' 1e-4 for images.
        batch_size: Transitions per gradient step, summed over the envs. None starts at 32, or 128 for images, and
            doubles up to 256 as the run grows.
        update_proportion: The fraction of the transitions, sampled at random, to train on.
        precision: "float32", "bfloat16", or "auto" for bfloat16 on large batches where the hardware supports it.
        compile: Run the networks as compiled code, or as CUDA graphs. "auto" compiles a long CPU run.
    """

    learned: ClassVar[tuple[str, ...]] = ("networks", "optimizer", "standardizers", "queue", "transitions")
    default_learning_rates: ClassVar[tuple[float, float]] = (1e-3, 1e-4)  # for vectors, and for images
    unguarded_attributes = ("transitions",)
    has_arbitrary_scale = True
    warmup: float = math.inf  # the input statistics are frozen after this many transitions
    # The previous step's `next_obs` and its encoding. None once the weights or input statistics have changed.
    _previous_step: tuple[Batch, StateEncoding] | None = None

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        update_proportion: float = 1.0,
        precision: str = "auto",
        compile: CompileSetting = "auto",
        **options: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        has_images = any(isinstance(leaf, Image) for leaf in self.get_input_leaves())
        self.learning_rate = self.default_learning_rates[has_images] if learning_rate is None else learning_rate
        self.batch_size = (128 if has_images else 32) if batch_size is None else batch_size
        self._grows_batch = batch_size is None
        check_number("learning_rate", self.learning_rate, 0)
        check_number("batch_size", self.batch_size, 1, integer=True)
        check_number("update_proportion", update_proportion, 0, 1)
        check_choice("precision", precision, ("auto", "float32", "bfloat16"))
        check_compile_setting(compile)
        self.update_proportion, self.precision, self.compile = update_proportion, precision, compile
        self.queue: list[tuple[Tensor, ...]] = []
        self.transitions = 0

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        super().__setstate__(get_version_1_options(type(self)) | dict(state))

    def read_inputs(self, batch: Transitions) -> list[np.ndarray]:
        """Return the network inputs before standardization. The input statistics are fitted to these."""
        return self.inputs.read(select_inputs(batch))

    def read_extra_inputs(self, batch: Transitions) -> tuple[Any, ...]:
        """Return the further arguments of `forward`, which are tensors or tuples of them."""
        return ()

    @abstractmethod
    def forward(self, input_tensors: list[Tensor], *extra_inputs: Any) -> NetworkOutput:
        """Run the networks on the standardized result of `read_inputs`, without modifying any attribute."""

    def compute_loss(self, *training_batch: Tensor) -> Tensor:
        """Return the scalar loss for rows of `NetworkOutput.training_batch`, which may come from several steps."""
        raise NotImplementedError(f"{type(self).__name__}.forward returns a training batch. Implement compute_loss.")

    def refresh_derived_state(self) -> None:
        """Recompute any state that depends on the weights or the input statistics. Called after training."""

    @contextmanager
    def build_networks(self, inputs: Inputs) -> Iterator[nn.ModuleDict]:
        """Yield the dict of networks, with torch seeded from `rng`. On exit, move it to the device and build Adam."""
        self.inputs = inputs
        self.standardizers = inputs.make_standardizers(INPUT_CLIP)
        self.networks = nn.ModuleDict()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.rng.integers(2**63)))
            yield self.networks
        self._device = select_device(self.device, inputs.has_images)
        self._bfloat16_rows = 0 if self.precision == "bfloat16" else math.inf
        if self.precision == "auto" and has_bfloat16(self._device):
            self._bfloat16_rows = 4 if inputs.has_images else 128  # casting is slower for fewer rows
        self.networks.to(self._device).eval()  # dropout or batch statistics would make scoring impure
        trainable = [parameter for parameter in self.networks.parameters() if parameter.requires_grad]
        self.optimizer = torch.optim.Adam([{"params": trainable}], self.learning_rate, fused=True)
        self.signature["networks"] = [list(parameter.shape) for parameter in self.networks.parameters()]

    def to_tensor(self, array: np.ndarray) -> Tensor:
        """Return `array` as a tensor on the bonus's device."""
        return torch.from_numpy(array).to(self._device)

    def standardize(self, input_arrays: list[np.ndarray]) -> list[Tensor]:
        """Return the input arrays as standardized and clipped tensors."""
        return [
            self._device_standardizers[index](standardizer, array, INPUT_CLIP, self._device)
            if self._device.type != "cpu" and array.dtype == np.uint8
            else self.to_tensor(standardizer(array))
            for index, (standardizer, array) in enumerate(zip(self.standardizers, input_arrays, strict=True))
        ]

    @cached_property
    def _device_standardizers(self) -> list[DeviceStandardizer]:
        return [DeviceStandardizer() for _ in self.standardizers]

    def sample_noise(self, *shape: int) -> Tensor:
        """Return standard normal noise from `rng`. This advances the generator, so scoring must not call it."""
        return compute_outside_graph(lambda: [self.to_tensor(self.rng.standard_normal(shape, np.float32))])[0]

    def read_previous_state(self, batch: Transitions) -> StateEncoding:
        """Return the tensors of `batch.obs`, with the encoder's output if the previous step has computed it."""
        if self._previous_step is not None and self._previous_step[0] is batch.obs:
            return self._previous_step[1]
        return StateEncoding(self.standardize(self.inputs.read((batch.obs,))), None)

    def encode_transition(
        self, previous: StateEncoding, input_tensors: list[Tensor], encoder: Callable[..., Any]
    ) -> tuple[StateEncoding, StateEncoding]:
        """Return the encodings of `previous`, from `read_previous_state`, and of the next state's `input_tensors`."""
        if previous.output is None:
            previous = previous._replace(output=encoder(*previous.input_tensors))
        return previous, StateEncoding(input_tensors, encoder(*input_tensors))

    def run_networks(self, batch: Transitions) -> ForwardPass:
        """Read and standardize the inputs, and run `forward` in inference mode."""
        input_arrays = self.read_inputs(batch)
        result = self._score(len(batch), self.standardize(input_arrays), self.read_extra_inputs(batch))
        output = result.output.float().numpy(force=True)
        return ForwardPass(output, input_arrays, result.training_batch, result.next_encoding)

    @compilable(MIN_SCORING_CALLS)
    def _score(self, row_count: int, input_tensors: list[Tensor], extra_inputs: tuple[Any, ...]) -> NetworkOutput:
        with torch.inference_mode(), self._autocast(row_count):
            return self.forward(input_tensors, *extra_inputs)

    def score_batch(self, batch: Transitions) -> ScoredBatch:
        forward_pass = self.run_networks(batch)
        return ScoredBatch(batch, forward_pass.output.astype(float), forward_pass)

    def update_episodic_memory(self, scored: ScoredBatch) -> None:
        if (next_encoding := scored.encoding.next_encoding) is not None:
            self._previous_step = scored.batch.next_obs, next_encoding

    def update_learned_state(self, scored: ScoredBatch) -> None:
        forward_pass, row_count = scored.encoding, len(scored.batch)
        if self.transitions < self.warmup:
            for standardizer, array in zip(self.standardizers, forward_pass.input_arrays, strict=True):
                standardizer.observe(array)
        self.queue.append(forward_pass.training_batch)
        size = self.batch_size
        while self._grows_batch and size < MAX_DEFAULT_BATCH_SIZE and self.transitions >= size * UPDATES_PER_DOUBLING:
            size *= 2
        step_count = (self.transitions % size + row_count) // size
        self.transitions += row_count
        if step_count:
            self._previous_step = None
            self._train(step_count)
            for standardizer in self.standardizers:
                if standardizer.observed:
                    standardizer.refit(REFIT_VALUES)
            with torch.inference_mode(False), torch.no_grad():
                self.refresh_derived_state()

    def compute_predictor_loss(self) -> float | None:
        return torch.stack(list(self._recent_losses)).float().mean().item() if self._recent_losses else None

    @cached_property
    def _recent_losses(self) -> deque[Tensor]:
        """They stay on the device, so that only a log row waits for it."""
        return deque(maxlen=LOSS_WINDOW_SIZE)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(get_version_1_options(type(self)) | dict(state))
        self._previous_step = None
        self.queue = [tuple(tensor.to(self._device) for tensor in training_batch) for training_batch in self.queue]
        self.optimizer.param_groups[0]["lr"] = self.learning_rate
        match_optimizer_layouts(self.optimizer)

    def _train(self, step_count: int) -> None:
        with torch.inference_mode(False), torch.enable_grad():  # callers may step their env under no_grad
            columns = [torch.cat(column) for column in zip(*self.queue, strict=True)]
            self.queue = []
            if not columns:  # the bonus has no trainable network
                return
            rows = self.rng.permutation(len(columns[0]))
            rows = rows[self.rng.random(len(rows)) < self.update_proportion]
            for minibatch_rows in filter(len, np.array_split(rows, step_count)):
                is_full_batch = len(minibatch_rows) == len(columns[0])
                minibatch = columns if is_full_batch else [column[minibatch_rows] for column in columns]
                self._recent_losses.append(self._update(minibatch))

    @compilable(MIN_UPDATES)
    def _update(self, training_batch: list[Tensor]) -> Tensor:
        with self._autocast(len(training_batch[0])):
            loss = self.compute_loss(*training_batch)
        apply_gradient_step(self.optimizer, loss)
        return loss.detach()

    def _autocast(self, row_count: int) -> AbstractContextManager:
        return torch.autocast(self._device.type, torch.bfloat16) if row_count >= self._bfloat16_rows else nullcontext()
