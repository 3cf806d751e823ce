"""A headless ViZDoom engine whose process and files are removed however the parent process exits."""

import subprocess
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any

WATCHDOG_SCRIPT = Path(__file__).with_name("watchdog.py")
# Without these sections, the engine makes _vizdoom/ in the working directory, to hold start-up scripts.
ENGINE_CONFIG = "".join(f"[{game}.AutoExec]\n" for game in ("Doom", "Heretic", "Hexen", "Strife", "Chex"))


class Engine:
    """Starts a configured `DoomGame`. It stops on `stop()`, garbage collection, exit, or the parent's death."""

    def __init__(self, game: Any) -> None:
        self.game = game
        temporary_directory = tempfile.TemporaryDirectory(prefix="explore-doom-")
        config_path = Path(temporary_directory.name, "vizdoom.ini")
        config_path.write_text(ENGINE_CONFIG, encoding="utf-8")
        game.set_doom_config_path(str(config_path))
        game.set_window_visible(False)
        watchdog = subprocess.Popen(
            [sys.executable, "-P", WATCHDOG_SCRIPT, config_path],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,  # the watchdog must survive a signal to the parent's process group
        )
        self.stop = weakref.finalize(self, _stop_engine, game, watchdog, temporary_directory)
        game.init()
        watchdog.stdin.write(game.get_instance_id().encode())  # type: ignore[union-attr]


def _stop_engine(game: Any, watchdog: subprocess.Popen, temporary_directory: tempfile.TemporaryDirectory) -> None:
    game.close()
    watchdog.kill()
    watchdog.communicate()
    temporary_directory.cleanup()
