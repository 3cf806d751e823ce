import csv
from pathlib import Path

import pytest

from explore_wrappers.utils.serialization import load_state
from zoo import load_agent

TRAIN = "train --env MountainCar-v0 --env-kwargs max_episode_steps:12 --conf-file tiny.yml --hyperparams"
ARCHIVE = "'archive_reset:dict(episode_steps=3,search_steps=0,real_fraction=0.5,restore=\"copy\")'"
RUN = Path("logs/ppo/MountainCar-v0_1")


def read_archive_state():
    return load_state(RUN / "checkpoint" / "state.safetensors", kind="checkpoint", version=2)["learner"]["archive"]


@pytest.mark.long_unless({"wrapper": ""})
@pytest.mark.parametrize("wrapper", ["", "env_wrapper:gymnasium.wrappers.FlattenObservation"])
def test_logs_and_scores_are_from_real_starts_and_a_resumed_run_keeps_its_archive(explore, wrapper):
    explore(f"{TRAIN} {ARCHIVE} {wrapper}")
    first_state = read_archive_state()
    explore(f"train --resume {RUN} -n 256")
    state = read_archive_state()
    assert sum(first_state["step_counts"].values()) == 128
    assert sum(state["step_counts"].values()) == 256
    assert set(first_state["cell_keys"]) < set(state["cell_keys"])
    with (RUN / "progress.csv").open() as file:
        *_, row = csv.DictReader(file)
    assert float(row["rollout/ep_rew_mean"]) == -12 == -float(row["explore/episode_length"])
    assert float(row["archive/ep_len_mean"]) <= 3 < float(row["archive/cell_steps"])
    assert explore(f"eval {RUN} --episodes 5")["mean_length"] == 12
    with load_agent(RUN).make_env() as env:
        assert not env.has_wrapper_attr("archive")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'archive_reset:dict(bin=3)'", "Did you mean 'bins'"),
        ("'archive_reset:dict(real_fraction=3)'", "real_fraction must be"),
        ("archive_reset:true --vec-env subproc", "Remove --vec-env subproc"),
        ("archive_reset:true --fast", "Remove --fast"),
        ("env_wrapper:explore_wrappers.add_archive_reset", "Write archive_reset: true"),
    ],
)
def test_an_invalid_archive_config_writes_nothing(explore, arguments, message):
    assert message in " ".join(explore(f"{TRAIN} {arguments}", status=1).split())
    assert not Path("logs").exists()
