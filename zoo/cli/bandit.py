"""`explore bandit`."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from zoo.cli.common import JsonFlag, is_option_given, print_result
from zoo.cli.options import make_integer_option
from zoo.config.literals import parse_pairs

if TYPE_CHECKING:
    from explore_wrappers.bandits import BanditEnv

POLICY_HELP = (
    "Policies, each as NAME or NAME:OPTION=VALUE,... For example greedy, epsilon_greedy, ucb1, kl_ucb, "
    "bayes_ucb, thompson, ids, dltv, linucb, linear_thompson, neural_linucb. With --log, also uniform, arm:NAME or a "
    "saved policy's .safetensors file."
)
SIMULATION_OPTIONS = ("env", "horizon", "runs", "env_kwargs", "log_time")
LOG_OPTIONS = (
    "arm_column",
    "reward_column",
    "propensity_column",
    "context_columns",
    "available_arms_column",
    "train_fraction",
    "csv",
)


def compare_bandit_policies(
    context: typer.Context,
    env: Annotated[
        str, typer.Option(help="A bandit's id, or an .npz file with arrays `features` and `labels`.")
    ] = "explore/BernoulliBandit-v0",
    policy: Annotated[list[str] | None, typer.Option(help=POLICY_HELP)] = None,
    horizon: Annotated[int, make_integer_option(help="Pulls in each run.")] = 1_000,
    runs: Annotated[int, make_integer_option(help="Independent runs, each with new arms unless they are fixed.")] = 200,
    seed: Annotated[int, make_integer_option(help="Seeds the arms, the noise and the policies.")] = 0,
    env_kwargs: Annotated[
        list[str] | None, typer.Option(help="KEY:VALUE, such as n_arms:5, problem_seed:1 or means:[0.2,0.5].")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="The plot file. Default: logs/bandit.png, or none with --json.")
    ] = None,
    log_time: Annotated[bool, typer.Option("--log-time", help="Plot pulls on a logarithmic axis.")] = False,
    log: Annotated[
        Path | None, typer.Option(help="Evaluate the policies on this CSV or Parquet log, instead of simulating.")
    ] = None,
    arm_column: Annotated[str, typer.Option(help="The log's column of selected arms.")] = "arm",
    reward_column: Annotated[str, typer.Option(help="The log's column of rewards.")] = "reward",
    propensity_column: Annotated[str, typer.Option(help="The log's column of selection probabilities.")] = "propensity",
    context_columns: Annotated[list[str] | None, typer.Option(help="The log's feature columns, in order.")] = None,
    available_arms_column: Annotated[
        str | None, typer.Option(help="The log's column of available arms, such as red|blue.")
    ] = None,
    train_fraction: Annotated[
        float, typer.Option(help="The leading fraction of the log that trains the policies given by name.")
    ] = 0.5,
    csv: Annotated[Path | None, typer.Option(help="Also write the estimates from --log to this file.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare bandit policies by their simulated regret, or by their estimated reward on a log."""
    from zoo.reporting.figures import get_figure_format

    for name in LOG_OPTIONS if log is None else SIMULATION_OPTIONS:
        if is_option_given(context, name):
            conflict = "needs --log FILE" if log is None else "applies to simulations; remove it or --log"
            raise ValueError(f"--{name.replace('_', '-')} {conflict}.")
    if plot is None and not as_json:
        plot = Path("logs/bandit.png")
    if plot is not None:
        get_figure_format(plot)
    if log is None:
        _simulate_policies(env, env_kwargs, policy, horizon, runs, seed, plot, log_time, as_json)
    else:
        columns = arm_column, reward_column, propensity_column, context_columns or (), available_arms_column
        _evaluate_on_log(log, columns, policy, train_fraction, seed, plot, csv, as_json)
    if plot is not None:
        typer.echo(f"Plot: {plot}", err=as_json)


def _evaluate_on_log(
    path: Path,
    columns: tuple[Any, ...],
    specs: list[str] | None,
    train_fraction: float,
    seed: int,
    plot: Path | None,
    csv: Path | None,
    as_json: bool,
) -> None:
    from explore_wrappers.bandits import read_log
    from explore_wrappers.bandits.offline.log import LogColumns, parse_log
    from zoo.cli.bandit_log import evaluate_candidates
    from zoo.reporting import bandit_log as reporting

    if csv is not None and csv.exists() and csv.samefile(path):
        raise ValueError(f"--csv {csv} would overwrite the log. Pass another path.")
    log_columns = LogColumns(*columns)
    log = parse_log(read_log(path, arm_column=log_columns.arm), log_columns)
    results, errors = evaluate_candidates(log, specs, _parse_policy_spec, train_fraction, seed)
    row_count = results[reporting.LOGGING_POLICY].row_count
    title = f"{path.name}: {len(log.arm_names):,} arms, {row_count:,} rows"
    if row_count < len(log.arms):
        title += f" after {len(log.arms) - row_count:,} for training"
    table = reporting.format_evaluation_table(results, errors)
    print_result(reporting.summarize_evaluations(results, errors), f"{title}\n{table}", as_json)
    if csv is not None:
        reporting.save_evaluation_csv(csv, results)
    if plot is not None:
        reporting.save_evaluation_plot(plot, results, title)


def _simulate_policies(
    env: str,
    env_kwargs: list[str] | None,
    specs: list[str] | None,
    horizon: int,
    runs: int,
    seed: int,
    plot: Path | None,
    log_time: bool,
    as_json: bool,
) -> None:
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    from explore_wrappers.bandits.simulation import Simulation
    from zoo.reporting.bandits import format_regret_table, save_plot, summarize_regret

    bandit_env = _make_bandit_env(env, parse_pairs("--env-kwargs", env_kwargs))
    default_policies = (
        ["linucb", "linear_thompson"] if bandit_env.n_features else ["epsilon_greedy", "ucb1", "thompson"]
    )
    simulations = {}
    for spec in specs or default_policies:
        name, options = _parse_policy_spec(spec)
        simulations[spec] = Simulation(bandit_env, name, horizon, runs, seed, options)

    results = {}
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        for spec in list(simulations):
            task = progress.add_task(spec, total=horizon)
            results[spec] = simulations.pop(spec).run(partial(progress.advance, task))

    title = f"{env}: {bandit_env.n_arms} arms, {horizon:,} pulls, {runs:,} runs"
    print_result(summarize_regret(results), f"{title}\n{format_regret_table(results)}", as_json)
    if plot is not None:
        save_plot(plot, {title: results}, log_time)


def _parse_policy_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Split NAME:OPTION=VALUE,... into the name and the converted options."""
    from explore_wrappers.bandits.registry import resolve_policy_class

    name, _, option_text = spec.partition(":")
    options = parse_pairs(f"--policy {name}", [option_text])
    with suppress(ValueError):  # the policy's own error is more specific
        options = _convert_options(resolve_policy_class(name), options)
    return name, options


def _convert_options(target: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Convert `options` to the types of `target`'s parameters. Its constructor checks the names and ranges."""
    from zoo.builders.value_conversion import convert_third_party_value, get_parameters

    return options | {
        key: convert_third_party_value(key, options[key], parameter.annotation, parameter.default)
        for key, parameter in get_parameters(target).items()
        if key in options
    }


def _make_bandit_env(env: str, env_kwargs: dict[str, Any]) -> "BanditEnv":
    import gymnasium as gym
    from gymnasium.envs.registration import load_env_creator

    from explore_wrappers.bandits import DatasetBandit
    from explore_wrappers.bandits.simulation import make_bandit
    from zoo.config.imports import import_name

    if not env.endswith(".npz"):
        module, _, env_id = env.rpartition(":")
        if module:
            import_name(module)
        if env_id in gym.registry:
            creator = gym.spec(env_id).entry_point
            env_kwargs = _convert_options(
                load_env_creator(creator) if isinstance(creator, str) else creator, env_kwargs
            )
        return make_bandit(env_id, env_kwargs)
    if env_kwargs:
        raise ValueError(f"--env-kwargs does not apply to the data file {env}; remove it.")
    return DatasetBandit.from_file(env)
