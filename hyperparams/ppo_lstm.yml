# Keys are rl-baselines3-zoo's, plus `bonuses:`. The default policy depends on the observation space.

default:
  n_timesteps: 2e5
  n_envs: 8
  n_steps: 128
  batch_size: 256
  policy_kwargs: "dict(lstm_hidden_size=64)"
