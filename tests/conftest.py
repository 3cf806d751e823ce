import os

import pytest

# Tests run in parallel, so each keeps to one core. Subprocesses inherit this.
os.environ["OMP_NUM_THREADS"] = "1"
# A build takes about 25 s. Tests of compilation pass compile=True, which overrides this.
os.environ["TORCH_COMPILE_DISABLE"] = "1"


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects
def pytest_collection_modifyitems(items):
    """`long_unless({"name": "rnd"}, ...)` marks a case `long` unless its parameters match one of the dicts."""
    for item in items:
        if (marker := item.get_closest_marker("long_unless")) is not None:
            parameters = item.callspec.params
            if not any(all(parameters[key] == value for key, value in case.items()) for case in marker.args):
                item.add_marker(pytest.mark.long)
