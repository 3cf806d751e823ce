"""The start of the RND paper's Atari runs, beside no bonus. It needs a GPU: start it four times, for 15 minutes."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import common  # noqa: F401  # isort: split
from runs import RunRecords, train_and_test

from explore_wrappers.envs.atari import describe_protocol
from zoo.config.hyperparameters import get_packaged_file, read_entries
from zoo.utils.tables import format_markdown_table

ENTRY = read_entries(get_packaged_file("intrinsic_ppo"))["atari"]
STEPS, TEST_GAMES = 3_932_160, 10
OVERRIDES = {"n_timesteps": STEPS, "fast": True, "eval_freq": -1, "eval_episodes": 1, "test_episodes": TEST_GAMES}
GRID = [
    {"algo": "intrinsic_ppo", "env": f"ALE/{game}-v5", "bonus": bonus, "seed": 0, "overrides": OVERRIDES}
    | {"device": "cuda", "threads": 8}
    for game in ("MontezumaRevenge", "Venture")
    for bonus in ("none", "rnd")
]


def make_section():
    rows = []
    for run in RunRecords("atari_pixels").map(train_and_test, GRID):
        arguments, first_reward_step, test = run["arguments"], run["first_reward_step"], run["test"]
        rows.append(
            [
                arguments["env"].rpartition("/")[2],
                arguments["bonus"],
                f"{first_reward_step:,}" if first_reward_step else "never",
            ]
        )
        rows[-1] += [f"{run['training_reward']:,.0f}", f"{test['mean_return']:,.0f}", test.get("rooms", "")]
    return (
        "RND on Atari from pixels",
        f"IntrinsicPPO's entry, which is the RND paper's, for {STEPS:,} steps on an NVIDIA H200: under a hundredth "
        f"of the paper's training. {describe_protocol('pixels', **ENTRY['env_kwargs'])} "
        "These runs trained the predictor on a quarter of the transitions, where the entry trains it on all. "
        "Each row is one seed, so the table "
        "supports no claim about which is better. Cumulative reward is the sum of the scores of all finished training "
        f"games. The final score and the rooms are the final agent's, over {TEST_GAMES} games.",
        format_markdown_table(
            ["Game", "Bonus", "First reward at step", "Cumulative reward", "Final score", "Rooms"], rows
        ),
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
