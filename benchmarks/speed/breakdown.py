"""The time that an agent spends in the simulator and in matrix multiplications."""

import time

from speed.measure import measure_matmul_seconds
from stable_baselines3.common.vec_env import VecEnvWrapper


class VecStepTimer(VecEnvWrapper):
    elapsed = 0.0

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        start = time.process_time()
        result = self.venv.step_wait()
        self.elapsed += time.process_time() - start
        return result


def train_steps(model, steps):
    """Train for at least `steps` more steps, and return the steps per CPU second and the step count."""
    start, steps_before = time.process_time(), model.num_timesteps
    model.learn(steps, reset_num_timesteps=False, log_interval=None)
    step_count = model.num_timesteps - steps_before
    return step_count / (time.process_time() - start), step_count


def measure_step_costs(model, steps):
    """Return the seconds per step in matrix multiplications and in the simulator, over about `steps` more steps."""
    timer = model.env
    while not isinstance(timer, VecStepTimer):
        timer = timer.venv
    timer.elapsed = 0.0
    _, step_count = train_steps(model, steps)
    simulator_seconds = timer.elapsed
    setting, model.compile = getattr(model, "compile", False), False  # the profiler cannot see into a build
    matmul_seconds = measure_matmul_seconds(lambda: train_steps(model, steps))
    model.compile = setting
    return matmul_seconds / step_count, simulator_seconds / step_count
