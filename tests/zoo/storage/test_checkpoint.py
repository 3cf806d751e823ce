import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv

from explore_wrappers.nn.optimization import apply_gradient_step
from explore_wrappers.sb3 import QRDQN, BootstrappedDQN
from explore_wrappers.utils.serialization import load_state, save_state
from tests.doubles import RandomEnv
from tests.helpers import assert_same_state
from zoo.builders.model import make_training_model
from zoo.config.hyperparameters import resolve_config
from zoo.storage.checkpoint import get_learner_state, set_learner_state
from zoo.storage.migrations import migrate_learner_state


class ChannelsLastCNN(NatureCNN):
    def __init__(self, observation_space):
        super().__init__(observation_space, 8)
        self.to(memory_format=torch.channels_last)


def test_resume_restores_optimizer_state_of_channels_last_weights(tmp_path):
    def apply_step(model):
        apply_gradient_step(
            model.policy.optimizer, sum(weight.sin().sum() for weight in model.quantile_net.parameters())
        )

    frames, policy = spaces.Box(0, 255, (4, 36, 36), "uint8"), {"features_extractor_class": ChannelsLastCNN}
    model, restored = (QRDQN("CnnPolicy", RandomEnv(frames), buffer_size=9, policy_kwargs=policy) for _ in range(2))
    apply_gradient_step(
        model.policy.optimizer, sum(weight.square().sum() for weight in model.quantile_net.parameters())
    )
    save_state(tmp_path / "state", get_learner_state(model), kind="checkpoint", version=1)
    set_learner_state(restored, load_state(tmp_path / "state", kind="checkpoint", version=1))
    apply_step(model)
    apply_step(restored)
    assert_same_state(restored.policy.state_dict(), model.policy.state_dict())


def restore_into(restored, model, path):
    save_state(path, get_learner_state(model), kind="checkpoint", version=1)
    set_learner_state(restored, load_state(path, kind="checkpoint", version=1))


def test_resume_restores_active_heads(tmp_path):
    model, restored = (
        BootstrappedDQN("MlpPolicy", make_vec_env(RandomEnv, 8), buffer_size=99, seed=0) for _ in range(2)
    )
    assert (model.learn(40).active_heads != restored.active_heads).any()
    restore_into(restored, model, tmp_path / "state")
    assert restored.active_heads.tolist() == model.active_heads.tolist()


def test_resume_restores_her_intrinsic_rewards(tmp_path):
    overrides = {"replay_buffer_class": "HerReplayBuffer", "buffer_size": 50, "learning_starts": 99}
    config, _ = resolve_config("dqn", "Goal-v0", "counts", overrides=overrides)
    model, restored = (make_training_model(config, DummyVecEnv([lambda: BitFlippingEnv(3)]), "cpu") for _ in range(2))
    restore_into(restored, model.learn(20), tmp_path / "state")
    assert restored.replay_buffer.infos.rewards.tolist() == model.replay_buffer.infos.rewards.tolist()
    assert restored.replay_buffer.infos.rewards[:20].all()


def test_migration_moves_the_vpc_normalizer_from_generators_to_progress():
    state = {"progress": {"paid": 1.0}, "generators": {"bonus_normalizer": {"count": 2}, "action_space": 3}}
    expected = {"progress": {"paid": 1.0, "bonus_normalizer": {"count": 2}}, "generators": {"action_space": 3}}
    assert migrate_learner_state(state) == expected
