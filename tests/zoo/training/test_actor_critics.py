import numpy as np
import pytest

from zoo import load_agent
from zoo.storage.run_directory import RunDirectory, read_column

SHORT = (
    "--num-threads 1 --eval-freq -1 --eval-episodes 1 "
    "--hyperparams n_envs:2 n_steps:8 batch_size:8 n_epochs:1 test_episodes:2"
)


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--algo vpc --env explore/MazeA-v0", "policy:CnnLstmPolicy"),
        ("--algo vpc --env explore/MazeB-v0 --bonus icm", ""),
        ("--algo intrinsic_ppo --env explore/DoomDense-v0 --bonus rnd --env-kwargs max_episode_steps:9", ""),
        ("--algo intrinsic_ppo --env ALE/Venture-v5 --bonus rnd --env-kwargs max_num_frames_per_episode:40", ""),
    ],
)
def test_actor_critic_logs_its_bonus_and_reloads(explore, workdir, flags, settings):
    result = explore(f"train {flags} -n 64 {SHORT} {settings}")
    assert any(read_column(RunDirectory(workdir / result["run"]).progress_file, "explore/bonus_mean")[1])
    assert explore(f"eval {result['run']}/last --episodes 2")["mean_length"] == result["test"]["mean_length"]
    assert result["simulator"] == ("ale-vector" if "ALE" in flags else "stock")
    assert not list(workdir.glob("_vizdoom*"))


def test_montezuma_reports_visited_rooms(explore, workdir):
    result = explore(f"train --algo intrinsic_ppo --env ALE/MontezumaRevenge-v5 -n 32 {SHORT} eval_max_steps:5")
    assert result["rooms"] == result["test"]["rooms"] == 1
    assert set(read_column(RunDirectory(workdir / result["run"]).progress_file, "explore/rooms")[1]) == {1}


def test_shared_encoder_is_stored_once(explore, workdir):
    run = explore(f"train --algo vpc --env explore/MazeA-v0 -n 16 {SHORT} policy:CnnPolicy")["run"]
    agent = load_agent(run)
    size = (workdir / run / "best" / agent.card["weights"]).stat().st_size
    assert 0 < size - 4 * len(agent.model.policy.parameters_to_vector()) < 20_000
    assert np.isin(agent.predict(agent.make_env().reset()[0])[0], range(4))
