"""Parsing and validation of hyperparameter files, including those of rl-baselines3-zoo."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import EXAMPLE_ENV_IDS
from zoo.builders.model import check_config
from zoo.config.algorithms import ALGOS
from zoo.config.hyperparameters import get_packaged_file, read_entries, resolve_config
from zoo.config.literals import parse_literal, parse_pairs
from zoo.experiments.search_spaces import apply_values, get_default_space, get_first_values

RL_ZOO = Path(find_spec("rl_zoo3").origin).parent / "hyperparams"
RL_ZOO_ALGOS = ["ppo", "a2c", "dqn", "qrdqn", "sac", "td3", "ppo_lstm"]
VALID_FILE = "CartPole-v1:\n  learning_rate: 0.0001\n  n_timesteps: 1000000\n  policy_kwargs: {net_arch: [8, 8]}\n"
FEW_STEPS = "-n 24 --eval-freq -1 --eval-episodes 1 --hyperparams test_episodes:1 eval_max_steps:5"


def resolve_file(tmp_path, content):
    (path := tmp_path / "mine.yml").write_bytes(content.encode() if isinstance(content, str) else content)
    return resolve_config("ppo", "CartPole-v1", conf_file=path)[0]


@pytest.mark.parametrize(
    "content",
    [
        VALID_FILE.replace("0.0001", "1e-4").replace("1000000", "1_000_000"),
        VALID_FILE.replace("0.0001", "1.E-4").replace("1000000", "1.0e6"),
        VALID_FILE.replace("1000000", "!!float 1e6"),
        VALID_FILE.replace("{net_arch: [8, 8]}", '"dict(net_arch=[8] * 2)"'),
        VALID_FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        VALID_FILE.encode("utf-16"),
        VALID_FILE.replace("{net_arch: [8, 8]}", '"dict(net_arch=[8,\xa08])"'),
        VALID_FILE.replace("1000000", "01000000"),
        "base: &base\n  learning_rate: 1\n" + VALID_FILE + "  <<: *base\n",
    ],
)
def test_equivalent_syntax_and_encodings_give_the_same_config(tmp_path, content):
    assert resolve_file(tmp_path, content) == resolve_file(tmp_path, VALID_FILE)


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {{<<: [{f'*a{i},' * 9}]}}\n" for i in range(12))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VALID_FILE + "  n_timesteps: 5\n", "duplicate key 'n_timesteps', first on line 3"),
        ("#" * 600_000, "larger than the limit"),
        ("[" * 100_000, "32 levels"),
        ("a: &a [*a]", "infinitely recursive"),
        (ALIAS_BOMB, "aliases expand"),
        (MERGE_BOMB, "aliases expand"),
        ("a: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        (VALID_FILE.replace("n_timesteps: ", "n_timesteps:\xa0"), "no-break spaces"),
        ("", "must map env ids"),
        ("n_envs: 4", "should be an env id"),
        ("CartPole-v0: {}", "Did you mean 'CartPole-v0'"),
        (VALID_FILE + "  n_envs: many\n", "n_envs: 'many' is not a valid integer"),
        (VALID_FILE + "  n_envs: yes\n", "n_envs: must be a number"),
        (VALID_FILE + "  n_env: 4\n", "Unknown key 'n_env'. Did you mean 'n_envs'"),
        (VALID_FILE + "  gama: 0.9\n", "Unknown key 'gama'. Did you mean 'gamma'"),
        (VALID_FILE + "  gamma: high\n", "gamma: Input should be a valid number"),
        (VALID_FILE + "  batch_size: 6.5\n", "batch_size: Input should be a valid integer"),
        (VALID_FILE + "  clip_range: lin_x\n", "clip_range: a schedule is lin_"),
        (VALID_FILE + "  policy: MlpPolcy\n", "Did you mean 'MlpPolicy'"),
        (VALID_FILE + "  normalize: {norm_ob: true}\n", "normalize: Unknown key 'norm_ob'. Did you mean 'norm_obs'"),
        (VALID_FILE + "  env_wrapper: gymnasium.wrappers.NormalizeObservation\n", "Write normalize: true"),
        (VALID_FILE + "  bonuses: {cuonts: {}}\n", "Did you mean 'counts'"),
        (VALID_FILE + "  env_wrapper: [{gymnasium.wrappers.TimeLimit: {max_steps: 5}}]\n", "'max_episode_steps'"),
        (VALID_FILE.replace("net_arch", "netarch"), "policy_kwargs: Unknown key 'netarch'. Did you mean 'net_arch'"),
        (VALID_FILE.replace("{net_arch: [8, 8]}", "__import__('os').getcwd()"), "policy_kwargs: cannot read"),
    ],
    ids=lambda value: value[-25:],
)
def test_errors_name_the_file_the_key_and_the_fix(tmp_path, content, message):
    with pytest.raises(ValueError, match=rf"(?s)mine\.yml.*{message}"):
        check_config(resolve_file(tmp_path, content))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(JSON)
def test_parse_literal_inverts_repr(value):
    assert parse_literal(repr(value)) == value


@pytest.mark.parametrize(
    "text",
    ["open('x')", "9**9**9", "[0] * 10**9", "[[0] * 99] * 99", "'a' * 9", "dict(**x)", "-" * 9000 + "1"],
    ids=len,
)
def test_parse_literal_rejects_code(text):
    with pytest.raises(ValueError, match="cannot read"):
        parse_literal(text)


def test_a_packaged_file_is_found_from_any_directory(workdir):
    assert resolve_config("dltv", "ALE/Freeway-v5", conf_file="hyperparams/atari_ram/dltv.yml")[0].atari == "ram"


def test_parse_pairs_converts_values():
    pairs = ["a:1e-3", "b=true", "c:lin_3e-4", "d:dict(x=nn.ReLU)", "e:mine:Bonus", "f:1e-3..1"]
    expected = {"a": 0.001, "b": True, "c": "lin_3e-4", "d": {"x": "nn.ReLU"}, "e": "mine:Bonus", "f": "1e-3..1"}
    assert parse_pairs("--flag", pairs) == expected
    with pytest.raises(ValueError, match="--flag takes key:value"):
        parse_pairs("--flag", ["size"])


@pytest.mark.parametrize("algo", ALGOS)
def test_packaged_entries_are_valid(algo):
    entries = read_entries(get_packaged_file(algo))
    assert "default" in entries
    for name, entry in entries.items():
        for bonus in ["none", *entry.get("bonuses", ())]:
            check_config(resolve_config(algo, (EXAMPLE_ENV_IDS | {"default": "Acrobot-v1"}).get(name, name), bonus)[0])


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.parametrize("bonus", ["hash", "rnd"])
def test_default_search_spaces_are_valid(algo, bonus):
    config, _ = resolve_config(algo, "Acrobot-v1", bonus)
    searched = apply_values(config, get_first_values(get_default_space(config)))
    check_config(searched)
    assert searched.bonus_kwargs["coef"] == 0.001 and searched.agent_kwargs["gamma"] == 0.95


def test_every_rl_zoo_entry_parses_without_importing_anything():
    script = f"""
import sys
from pathlib import Path
from zoo.config.hyperparameters import read_entries, resolve_config
count = 0
for algo in {RL_ZOO_ALGOS}:
    path = Path({str(RL_ZOO)!r}) / f"{{algo}}.yml"
    for name in read_entries(path):
        config, note = resolve_config(algo, name, conf_file=path)
        count += note is None and config.n_timesteps > 0
print(count, {{"torch", "stable_baselines3", "rl_zoo3", "minigrid", "ae"}} & set(sys.modules))
"""
    total = sum(len(read_entries(RL_ZOO / f"{algo}.yml")) for algo in RL_ZOO_ALGOS)
    assert total > 140 and subprocess.check_output([sys.executable, "-c", script], text=True) == f"{total} set()\n"


@pytest.mark.long_unless({"algo": "a2c", "env": "Pendulum-v1"}, {"algo": "td3"})
@pytest.mark.parametrize(
    ("algo", "env", "overrides"),
    [
        ("ppo", "CartPole-v1", ""),
        ("ppo", "MiniGrid-DoorKey-5x5-v0", "n_steps:8"),
        ("ppo", "ALE/Pong-v5", "n_steps:8 n_envs:2 batch_size:16"),
        ("a2c", "Pendulum-v1", ""),
        ("a2c", "BreakoutNoFrameskip-v4", "n_envs:2"),
        ("dqn", "MountainCar-v0", "learning_starts:8"),
        ("qrdqn", "Acrobot-v1", ""),
        ("sac", "MountainCarContinuous-v0", "train_freq:8 gradient_steps:2"),
        ("td3", "MountainCarContinuous-v0", "learning_starts:20"),
        ("ppo_lstm", "CartPoleNoVel-v1", "n_epochs:1"),
        ("ppo_lstm", "FrozenLake-v1", "n_epochs:1"),
    ],
)
def test_rl_zoo_entries_train(explore, algo, env, overrides):
    result = explore(f"train --algo {algo} --env {env} --conf-file {RL_ZOO / algo}.yml {FEW_STEPS} {overrides}")
    assert result["steps"] >= 24
    assert (
        explore(f"eval {result['run']}/last --episodes 1 --trust-code")["mean_return"] == result["test"]["mean_return"]
    )


def test_missing_package_error_names_the_package(explore, monkeypatch):
    for module in ("pybullet_envs_gymnasium", "Box2D", "ae"):
        monkeypatch.setitem(sys.modules, module, None)
    for module in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, module)  # imported by an earlier test, it would not need Box2D again
    train = f"train --algo sac -n 1 --conf-file {RL_ZOO / 'sac.yml'} --env"
    assert "pip install pybullet_envs_gymnasium" in explore(f"{train} AntBulletEnv-v0", status=1)
    assert "explore-wrappers[box2d]" in explore(f"{train} BipedalWalker-v3", status=1)
    monkeypatch.setitem(gym.registry, "CarRacing-v3", gym.spec("Pendulum-v1"))  # so that only its wrapper is missing
    assert "needs the package ae" in explore(f"{train} CarRacing-v3", status=1)
    assert not Path("logs").exists()


@pytest.mark.long
def test_bonus_wrappers_work_inside_rl_zoo3(workdir):
    Path("rl_zoo3.yml").write_text(
        """
explore/DeepSea-v0:
  policy: MlpPolicy
  n_timesteps: 128
  n_envs: 2
  n_steps: 32
  normalize: true
  env_wrapper:
    - explore_wrappers.CountBonus: {coef: 100.0, normalize: none}
  vec_env_wrapper:
    - explore_wrappers.add_bonus: {name: rnd, coef: 100.0, normalize: none}
"""
    )
    flags = "--algo ppo --env explore/DeepSea-v0 --gym-packages explore_wrappers --conf-file rl_zoo3.yml --eval-freq 64"
    output = subprocess.check_output([sys.executable, "-m", "rl_zoo3.train", *flags.split()], text=True)
    scores = [float(line.split("|")[2]) for line in output.splitlines() if "rew_mean" in line or "mean_reward" in line]
    assert len(scores) >= 4 and max(scores) < 1
