"""A script that waits for its parent to exit, then kills the engine that uses the given config file."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path


def main(config_path: str) -> None:
    instance_id = sys.stdin.read()  # returns when the pipe closes, which even SIGKILL causes
    import psutil

    for process in psutil.process_iter(["cmdline"]):
        if {config_path, "+viz_instance_id"} <= set(process.info["cmdline"] or ()):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    for shared_memory in Path("/dev/shm").glob(f"ViZDoom*{instance_id}") if instance_id else ():
        shared_memory.unlink(missing_ok=True)
    shutil.rmtree(Path(config_path).parent, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
