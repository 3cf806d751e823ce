"""The entry point of `python -m zoo`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # `python -m` puts the working directory first on sys.path. Keep it only if it contains this package.
    if Path(sys.path[0]) == Path.cwd() != Path(__file__).parents[1]:
        del sys.path[0]

    from zoo.cli import main

    main()
