"""When a method is compiled, and that it then follows every change of state."""

import copy
import pickle
import random
import warnings

import numpy as np
import pytest
import torch
from torch import nn

from explore_wrappers.nn.compilation import method as method_module
from explore_wrappers.nn.compilation.method import Compilable, compilable
from explore_wrappers.nn.optimization import apply_gradient_step

pytestmark = pytest.mark.usefixtures("interpreter")
MIN_CALLS = 200
INPUTS = torch.linspace(-1, 1, 12).view(4, 3)
GLOBAL_SCALE = torch.ones(2)


class Scale(nn.Module):
    def __init__(self, function=None):
        super().__init__()
        self.factor, self.function = 2.0, function

    def forward(self, inputs):
        return self.factor * inputs if self.function is None else self.function(self, inputs)


class Learner(Compilable):
    def __init__(self, compile, function=None, optimizer_class=torch.optim.Adam, **options):
        torch.manual_seed(0)
        self.compile, self.loss_weight = compile, 1.0
        self.network = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Dropout(0.2), nn.Linear(4, 2), Scale(function))
        self.optimizer = optimizer_class(self.network.parameters(), 0.01, **{"fused": True} | options)

    @compilable(MIN_CALLS)
    def update(self, inputs):
        loss = self.loss_weight * self.network(inputs).square().mean()
        apply_gradient_step(self.optimizer, loss, max_norm=5)
        return loss.detach()

    def train(self, count, inputs=INPUTS):
        return torch.stack([self.update(inputs) for _ in range(count)])

    def get_path(self):
        return self.get_execution_paths()["update"]


def load_copies(learner):
    learner.network.load_state_dict(copy.deepcopy(learner.network.state_dict()))
    learner.optimizer.load_state_dict(copy.deepcopy(learner.optimizer.state_dict()))


CHANGES = {
    "learning rate": lambda learner: learner.optimizer.param_groups[0].update(lr=0.1),
    "betas": lambda learner: learner.optimizer.param_groups[0].update(betas=(0.5, 0.6)),
    "owner's attribute": lambda learner: setattr(learner, "loss_weight", -3.0),
    "module's attribute": lambda learner: setattr(learner.network[4], "factor", 5.0),
    "dropout rate": lambda learner: setattr(learner.network[2], "p", 0.6),
    "mode": lambda learner: learner.network.eval(),
    "frozen layer": lambda learner: learner.network[0].requires_grad_(False),
    "replaced layer": lambda learner: learner.network.__setitem__(1, nn.ReLU()),
    "appended layer": lambda learner: learner.network.append(nn.Sigmoid()),
    "replaced data": lambda learner: setattr(learner.network[0].weight, "data", torch.ones(4, 3)),
    "loaded state": load_copies,
    "cleared moments": lambda learner: learner.optimizer.state.clear(),
    "new optimizer": lambda learner: setattr(
        learner, "optimizer", torch.optim.Adam(learner.network.parameters(), 0.05, fused=True)
    ),
}


def assert_same_training(*learners):
    torch.testing.assert_close(*(learner.network.state_dict() for learner in learners))
    torch.testing.assert_close(*(learner.optimizer.state_dict()["state"] for learner in learners))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("change", CHANGES)
def test_compiled_method_follows_change(change):
    learners = []
    for setting in (True, False):
        learners.append(learner := Learner(setting))
        learner.train(5)
        CHANGES[change](learner)
        learner.train(6)
    assert learners[0].get_path() == "compiled"
    assert_same_training(*learners)


@pytest.mark.parametrize(
    ("optimizer_class", "options"),
    [
        (torch.optim.Adam, {"weight_decay": 0.1}),
        (torch.optim.Adam, {"amsgrad": True}),
        (torch.optim.AdamW, {"weight_decay": 0.3}),
    ],
)
def test_optimizer_options_are_kept(optimizer_class, options):
    learners = []
    for setting in (True, False):
        learners.append(Learner(setting, None, optimizer_class, **options))
        learners[-1].train(8)
    assert learners[0].get_path() == "compiled"
    assert_same_training(*learners)


def count_calls(module, inputs):
    module.factor += 1
    return inputs


def stash_inputs(module, inputs):
    vars(module).setdefault("history", []).append(inputs.detach())
    return inputs


def stash_last_inputs(module, inputs):
    module.last_inputs = inputs.detach()
    return inputs


OBSTACLES = {
    "depend on values": lambda _, inputs: inputs * 2 if inputs.sum() > -100 else inputs,
    "depend on values.*index": lambda _, inputs: inputs[inputs > -100],
    "reads a tensor with numpy": lambda _, inputs: inputs * float(inputs.detach().numpy().max() > -100),
    "from a list or a NumPy array": lambda _, inputs: inputs * torch.as_tensor(np.ones(2, np.float32)),
    "random numbers outside torch": lambda _, inputs: inputs * (random.random() < 2),
    "outside its modules": lambda _, inputs: inputs * GLOBAL_SCALE,
    "keep changing": count_calls,
    "stores an intermediate": stash_inputs,
    "stores an intermediate tensor": stash_last_inputs,
}


@pytest.mark.parametrize("reason", OBSTACLES)
def test_unrecordable_module_trains_eagerly(reason):
    eager = Learner(False, OBSTACLES[reason])
    eager.train(12)
    learner = Learner(True, OBSTACLES[reason])
    with pytest.warns(UserWarning, match=f"Learner.update runs eagerly: .*{reason}") as caught:
        learner.train(12)
    assert len(caught) == 1 and learner.get_path().startswith("eager")
    assert_same_training(learner, eager)


@pytest.mark.parametrize(
    "register",
    [
        lambda learner, hook: learner.network[0].register_forward_hook(hook),
        lambda learner, hook: learner.network[0].weight.register_hook(hook),
        lambda learner, hook: learner.optimizer.register_step_post_hook(hook),
    ],
)
def test_hook_added_after_compilation_sees_every_call(register):
    learner, calls = Learner(True), []
    learner.train(5)
    register(learner, lambda *_: calls.append(1))
    with pytest.warns(UserWarning, match="has a hook"):
        learner.train(7)
    assert len(calls) == 7


def test_each_input_layout_has_its_own_graph():
    losses = []
    for setting in (True, False):
        learner = Learner(setting)
        losses.append([learner.train(5, inputs) for inputs in (INPUTS, INPUTS[:2], INPUTS.T.contiguous().T, -INPUTS)])
    torch.testing.assert_close(*losses)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda learner: pickle.loads(pickle.dumps(learner))])
def test_copy_trains_its_own_weights(duplicate):
    learner = Learner(True)
    learner.train(5)
    weights, other = copy.deepcopy(learner.network.state_dict()), duplicate(learner)
    other.train(5)
    torch.testing.assert_close(learner.network.state_dict(), weights, rtol=0, atol=0)
    assert other.get_path() == "compiled" and not torch.equal(other.network[0].weight, learner.network[0].weight)


@pytest.mark.parametrize(
    ("planned_calls", "eager_calls"), [(MIN_CALLS, 102), (MIN_CALLS - 1, 2 * MIN_CALLS), (0, 2 * MIN_CALLS)]
)
def test_auto_switches_at_a_fixed_call(planned_calls, eager_calls, monkeypatch):
    monkeypatch.delenv("TORCH_COMPILE_DISABLE")
    learner = Learner("auto")
    learner.plan_calls("update", planned_calls)
    learner.train(eager_calls)
    assert learner.get_path() == "eager: too few calls"
    learner.train(1)
    assert learner.get_path() == "compiled"


@pytest.mark.parametrize("reason", ["TORCH_COMPILE_DISABLE=1", "there is no C++ compiler"])
def test_auto_stays_eager_without_a_warning(reason, monkeypatch):
    if "compiler" in reason:
        monkeypatch.delenv("TORCH_COMPILE_DISABLE")
        monkeypatch.setattr(method_module, "has_compiler", lambda: False)
    learner = Learner("auto")
    learner.plan_calls("update", 10**6)
    with warnings.catch_warnings(action="error", category=UserWarning):
        learner.train(3)
    assert learner.get_path() == f"eager: {reason}"
