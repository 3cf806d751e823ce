"""Oversized files, and files that request oversized allocations, are rejected under a memory limit."""

import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

RUN = Path(__file__).parents[2] / "fixtures" / "v1" / "runs" / "ppo_counts"
SPARSE_FILE_BYTES = 2**33
MEMORY_LIMITED_SCRIPT = """
import json, resource, sys
from typer.testing import CliRunner
import psutil, torch._dynamo, zoo.training.train
from zoo.cli import app

resource.setrlimit(resource.RLIMIT_DATA, [psutil.Process().memory_info().data + 2**30] * 2)
for command in json.loads(sys.argv[1]):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    print(json.dumps([result.exit_code, result.stderr]))
"""


def copy_edited_run(name, file, change):
    path = Path(shutil.copytree(RUN, name), file)
    change(next(path.parent.glob(path.name)))
    return name


def pad_file(path):
    os.truncate(path, SPARSE_FILE_BYTES)


def enlarge_header(path):
    path.write_bytes(struct.pack("<Q", SPARSE_FILE_BYTES - 8) + path.read_bytes()[8:])
    pad_file(path)


def make_config_editor(**changes):
    def change(path):
        record = json.loads(path.read_text())
        for key, value in changes.items():
            record["config"][key] = record["config"][key] | value
        path.write_text(json.dumps(record))

    return change


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")
@pytest.mark.long_unless({"layer_count": 10**4})
@pytest.mark.parametrize("layer_count", [10**4, 10**6])
def test_oversized_inputs_are_rejected_within_one_gigabyte(workdir, layer_count):
    Path("padded.yml").write_text("default: {}\n")
    pad_file(Path("padded.yml"))
    aliases = (f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * 10)}]\n" for level in range(12))
    Path("aliases.yml").write_text("a0: &a0 [1]\n" + "".join(aliases))
    wide, deep = (
        make_config_editor(agent_kwargs={"policy_kwargs": {"net_arch": arch}})
        for arch in ([10_000] * 20, [1] * layer_count)
    )
    large_env = make_config_editor(env_kwargs={"size": 10**6})
    cases = {
        "train --env CartPole-v1 --conf-file padded.yml": "larger than the limit",
        "train --env CartPole-v1 --conf-file aliases.yml": "aliases expand past",
        "train --env CartPole-v1 --hyperparams policy_kwargs:dict(net_arch=[1]*9999999999)": "cannot read",
        "train --env CartPole-v1 --algo dqn --hyperparams buffer_size:1e12": "Unable to allocate",
        f"eval {copy_edited_run('card', 'best/card.json', pad_file)}": "larger than the limit",
        f"eval {copy_edited_run('wide', 'best/card.json', wide)}": "much larger network",
        f"eval {copy_edited_run('deep', 'best/card.json', deep)}": "much larger network",
        f"eval {copy_edited_run('sea', 'best/card.json', large_env)}": "size",
        f"eval {copy_edited_run('weights', 'best/weights-*', pad_file)}": "damaged",
        f"eval {copy_edited_run('header', 'best/weights-*', enlarge_header)}": "damaged",
        f"train --resume {copy_edited_run('config', 'config.json', pad_file)}": "larger than the limit",
        f"train --resume {copy_edited_run('checkpoint', 'checkpoint/state.safetensors', pad_file)}": "damaged",
    }
    output = subprocess.check_output([sys.executable, "-c", MEMORY_LIMITED_SCRIPT, json.dumps(list(cases))], text=True)
    for (command, message), line in zip(cases.items(), output.splitlines(), strict=True):
        status, error = json.loads(line)
        assert status == 1 and message in error, (command, error)
