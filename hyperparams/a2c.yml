# Keys are rl-baselines3-zoo's, plus `bonuses:`. The default policy depends on the observation space.

default:
  n_timesteps: 3e5
  n_envs: 8
