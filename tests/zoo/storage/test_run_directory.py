import os
from pathlib import Path

from zoo.storage.run_directory import find_runs


def test_find_runs_tolerates_concurrent_removal_of_a_temporary_directory(tmp_path, monkeypatch):
    run = tmp_path / "ppo" / "run"
    (temporary_path := run / ".partial-0").mkdir(parents=True)
    for name in ("config.json", "progress.csv"):
        (run / name).touch()
    scandir = os.scandir

    def remove_then_scandir(path):
        if Path(path) == temporary_path:
            temporary_path.rmdir()
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", remove_then_scandir)
        assert [found_run.path for found_run in find_runs([tmp_path, run])] == [run]
    assert not temporary_path.exists()
