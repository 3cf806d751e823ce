"""Compares `evaluate_offline` with Open Bandit Pipeline (OBP) on the click logs in its package. About 10 seconds.

pip install scikit-learn seaborn tqdm && pip install --no-deps obp
python benchmarks/studies/bandit_offline.py
"""

import itertools
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import common
import numpy as np
import obp
import pandas as pd
from obp import ope
from sklearn.linear_model import LogisticRegression

from explore_wrappers.bandits import OverlapError, Thompson, evaluate_offline, read_log
from zoo.utils.tables import format_markdown_table

DATA_DIRECTORY = Path(obp.__file__).parent / "dataset" / "obd"
COLUMNS = {"arm_column": "item_id", "reward_column": "click", "propensity_column": "propensity_score"}
PEER_ESTIMATORS = {
    "replay": ope.ReplayMethod,
    "ips": ope.InverseProbabilityWeighting,
    "snips": ope.SelfNormalizedInverseProbabilityWeighting,
    "doubly_robust": ope.DoublyRobust,
}
TOLERANCE = 1e-12


def get_log_path(logging_policy, campaign):
    return DATA_DIRECTORY / logging_policy / campaign / f"{campaign}.csv"


def make_targets(log, other_log, arm_count):
    """Return each target as `evaluate_offline` takes it, and its probabilities, (arms,) or (rows, arms)."""
    thompson = Thompson(arm_count)
    thompson.update(other_log["item_id"], other_log["click"])
    top_items = other_log.groupby("item_id")["click"].sum().nlargest(3).index.to_numpy()
    ranking = np.eye(arm_count)[top_items[log["position"] - 1]]
    return {
        "uniform": (dict.fromkeys(range(arm_count), 1 / arm_count), np.full(arm_count, 1 / arm_count)),
        "thompson": (thompson, np.array(list(thompson.get_action_probabilities().values()))),
        "top 3": (ranking, ranking),
    }


def compare_on_log(logging_policy, campaign):
    path = get_log_path(logging_policy, campaign)
    log, peer_log = read_log(path, arm_column="item_id"), pd.read_csv(path)
    other_log = pd.read_csv(get_log_path("bts" if logging_policy == "random" else "random", campaign))
    arm_count = int(peer_log["item_id"].max()) + 1
    contexts = pd.get_dummies(peer_log.filter(like="user_feature")).to_numpy(float)
    pulls = {"action": peer_log["item_id"].to_numpy(), "reward": peer_log["click"].to_numpy()}
    model = ope.RegressionModel(base_model=LogisticRegression(), n_actions=arm_count)
    predictions = model.fit_predict(contexts, **pulls, n_folds=2, random_state=0)
    for label, (target, probabilities) in make_targets(peer_log, other_log, arm_count).items():
        is_deterministic = isinstance(target, np.ndarray)
        names = [name for name in PEER_ESTIMATORS if is_deterministic or name != "replay"]
        try:
            result = evaluate_offline(
                log,
                pd.DataFrame(target, index=log.index) if is_deterministic else target,
                reward_predictions=pd.DataFrame(predictions[..., 0], index=log.index),
                estimators=names,
                **COLUMNS,
            )
        except OverlapError:
            yield [logging_policy, campaign, label, "no overlap", *[""] * (len(PEER_ESTIMATORS) + 1)]
            continue
        inputs = pulls | {
            "pscore": peer_log["propensity_score"].to_numpy(),
            "action_dist": np.broadcast_to(probabilities, (len(log), arm_count))[..., None],
            "estimated_rewards_by_reg_model": predictions,
        }
        values = {name: estimate.value for name, estimate in result.estimates.items()}
        difference = max(abs(values[name] - PEER_ESTIMATORS[name]().estimate_policy_value(**inputs)) for name in names)
        assert difference < TOLERANCE, (path, label, difference)
        cells = [f"{values[name]:.3%}" if name in values else "" for name in PEER_ESTIMATORS]
        yield [logging_policy, campaign, label, f"{result.effective_sample_size:,.0f}", *cells, f"{difference:.0e}"]


def main():
    cases = itertools.product(("random", "bts"), ("all", "men", "women"))
    header = ["logged by", "campaign", "target", "effective sample size", *PEER_ESTIMATORS, "largest difference"]
    common.write_page(
        "bandits_offline",
        "Off-policy estimates beside Open Bandit Pipeline's",
        ("numpy", "pandas", "obp"),
        "The data is the sample of ZOZO's Open Bandit Dataset (Saito et al., 2020) in the `obp` package: six logs of "
        "10,000 impressions, by a uniform policy (`random`) or by Thompson sampling (`bts`). The cells are our "
        "estimates of the click rate, and the last column is their largest absolute difference from OBP's.",
        "`thompson` is our policy after it has learned the campaign's other log, and `top 3` shows that log's three "
        "most clicked items in the three positions. Both libraries get the same cross-fitted logistic regression as "
        "the reward model. OBP defines replay only for a deterministic target. On the `bts` logs replay is biased, "
        "and `evaluate_offline` computes it only on request.",
        format_markdown_table(header, [row for case in cases for row in compare_on_log(*case)]),
    )


if __name__ == "__main__":
    main()
