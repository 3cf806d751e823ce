from contextlib import closing

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from zoo.storage.run_directory import RunDirectory
from zoo.training.logger import RunLogger


def test_tensorboard_receives_scalars_and_other_types_except_excluded_keys(tmp_path):
    with closing(RunLogger(RunDirectory(tmp_path), 0, [0, 0])) as logger:
        for key, value in {"int": 3, "float": np.float32(0.5), "text": "a", "array": np.arange(4)}.items():
            logger.record(key, value)
        logger.record("excluded", 1.0, exclude="tensorboard")
        logger.dump(7)
        events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()  # before `close`: a dump flushes
    scalars = {tag: [(event.step, event.value) for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    assert scalars == {"int": [(7, 3)], "float": [(7, 0.5)]}
    assert (events.Tags()["histograms"], events.Tags()["tensors"]) == (["array"], ["text/text_summary"])
