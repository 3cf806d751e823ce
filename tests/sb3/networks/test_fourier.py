import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from explore_wrappers.sb3 import DLTV, QRDQN, BootstrappedDQN, FourierFeatures, IntrinsicPPO


class StripesEnv(gym.Env):
    """One-step episodes. The rewarded action alternates ten times as x goes from -2 to 2."""

    observation_space = spaces.Box(-2, 2, (1,), np.float32)
    action_space = spaces.Discrete(2)

    @staticmethod
    def get_optimal_action(x):
        return np.floor(x / 0.4) % 2

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-2, 2, 1).astype(np.float32)
        return self.x, {}

    def step(self, action):
        return self.x, float(action == self.get_optimal_action(self.x[0])), True, False, {}


GRID = np.linspace(-2, 2, 400, dtype=np.float32)[:, None]
FOURIER = {"features_extractor_class": FourierFeatures}


def test_feature_values():
    features = FourierFeatures(spaces.Box(-4, 4, (2, 1)), frequencies=[1, 2])
    actual = features(torch.tensor([[[torch.pi / 2], [0]]]))
    #          x                sin x  sin 2x  cos x - 1  cos 2x - 1
    expected = [np.pi / 2, 0, *(1, 0), *(0, 0), *(-1, 0), *(-2, 0)]
    assert actual.tolist() == [pytest.approx(expected, abs=1e-6)] and features.features_dim == 10


@pytest.mark.parametrize(
    ("space", "frequencies", "message"),
    [
        (spaces.Dict(x=StripesEnv.observation_space), [1], "FlattenObservation"),
        (StripesEnv.observation_space, 4, "a list of numbers"),
        (StripesEnv.observation_space, [1, float("nan")], "Each frequency"),
    ],
)
def test_invalid_arguments_raise(space, frequencies, message):
    with pytest.raises(ValueError, match=message):
        FourierFeatures(space, frequencies)


def test_learns_stripes_faster_than_a_plain_mlp():
    def measure_accuracy(**policy_kwargs):
        settings = {"learning_starts": 500, "train_freq": 1, "learning_rate": 3e-3, "batch_size": 64, "seed": 0}
        model = QRDQN("MlpPolicy", StripesEnv(), policy_kwargs={"n_quantiles": 2} | policy_kwargs, **settings).learn(
            700
        )
        return np.mean(model.predict(GRID, deterministic=True)[0] == StripesEnv.get_optimal_action(GRID[:, 0]))

    assert measure_accuracy(**FOURIER) > 0.9 > 0.75 > measure_accuracy()


@pytest.mark.parametrize("agent", [DLTV, BootstrappedDQN, IntrinsicPPO])
def test_saved_agent_keeps_its_frequencies(agent, tmp_path):
    model = agent(
        "MlpPolicy", StripesEnv(), policy_kwargs=FOURIER | {"features_extractor_kwargs": {"frequencies": [30]}}
    )
    model.save(tmp_path / "agent")
    loaded = agent.load(tmp_path / "agent")
    extractors = [module for module in loaded.policy.modules() if isinstance(module, FourierFeatures)]
    assert extractors and all(extractor.frequencies.tolist() == [[30]] for extractor in extractors)
    assert (loaded.predict(GRID, deterministic=True)[0] == model.predict(GRID, deterministic=True)[0]).all()
