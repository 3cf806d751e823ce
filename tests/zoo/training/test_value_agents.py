import signal
from pathlib import Path

import numpy as np
import pytest

from explore_wrappers.sb3 import BonusReplayBuffer
from explore_wrappers.utils.serialization import load_state
from zoo import load_agent
from zoo.builders.envs import make_training_envs
from zoo.builders.model import make_training_model
from zoo.config.hyperparameters import get_packaged_file, read_entries, resolve_config
from zoo.storage.run_directory import RunDirectory
from zoo.training.callback import CHECKPOINT_VERSION

ALGOS = ["dqn", "qrdqn", "dltv", "bootstrapped_dqn"]


def make_model(algo, env, bonus="none", **overrides):
    config, _ = resolve_config(algo, env, bonus, overrides=overrides)
    return make_training_model(config, make_training_envs(config), "cpu")


@pytest.mark.parametrize("algo", ALGOS[1:])
def test_resume_restores_replay_masks_bonus_and_step_counter(explore, algo):
    stop_callback = f"\"callback:{{'mine.Signal':{{'step':160,'number':{signal.SIGTERM:d}}}}}\""
    masks = "mask_probability:0.5" * (algo == "bootstrapped_dqn")
    flags = f"--bonus counts -n 240 --eval-episodes 1 --hyperparams test_episodes:1 n_steps:2 {masks} {stop_callback}"
    explore(f"train --algo {algo} --env explore/DeepSea-v0 {flags}", status=128 + signal.SIGTERM)
    (run,) = map(RunDirectory, Path("logs").glob("*/*"))
    stopped = load_state(run.checkpoint_file, kind="checkpoint", version=CHECKPOINT_VERSION)["learner"]["replay"]

    with pytest.MonkeyPatch.context() as patch:
        buffers = []
        patch.setattr(
            "zoo.training.callback.TrainingCallback._on_training_start",
            lambda self: buffers.append(self.model.replay_buffer),
        )
        explore(f"train --resume {run.path} --trust-code")
    (buffer,) = buffers
    assert (stopped["n_added"], buffer.n_added, buffer.bonus.transitions) == (20, 30, 240)
    np.testing.assert_array_equal(buffer.masks[:20], stopped["columns"]["masks"])
    np.testing.assert_array_equal(buffer.observations[:20], stopped["stores"]["obs"])
    if algo != "qrdqn":  # which has no bonus schedule
        assert load_agent(run.path / "last", trust_code=True).model.policy.env_steps == 240


@pytest.mark.parametrize("rescore", [True, False])
def test_bonus_is_applied_in_either_replay_or_env(rescore):
    model = make_model("dqn", "explore/DeepSea-v0", "counts", rescore=rescore).learn(80)
    assert isinstance(model.replay_buffer, BonusReplayBuffer) == rescore
    assert (model.replay_buffer.rewards.max() <= 0) == rescore  # extrinsic rewards are at most 0 before the goal


@pytest.mark.parametrize("algo", ALGOS)
def test_atari_entries_store_each_frame_once(algo):
    pytest.importorskip("ale_py")
    assert make_model(algo, "ALE/Pong-v5", buffer_size=1000).replay_buffer.nbytes < 8000 * 1000


def test_driving_entries_differ_only_in_exploration_settings():
    entries = [read_entries(get_packaged_file(algo))["explore/DrivingSafety-v0"] for algo in ALGOS]
    exploration_keys = {"policy_kwargs", "exploration_fraction", "exploration_final_eps", "c", "prior_scale"}
    shared = [{key: value for key, value in entry.items() if key not in exploration_keys} for entry in entries]
    assert shared == shared[:1] * 4
