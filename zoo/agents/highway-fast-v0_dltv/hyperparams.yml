highway-fast-v0:
  n_timesteps: 160000
  n_envs: 32
  normalize:
    norm_obs: true
    norm_reward: false
  eval_freq: -1
  eval_episodes: 1
  test_episodes: 30
  learning_rate: lin_1e-3
  batch_size: 128
  buffer_size: 100000
  learning_starts: 1000
  n_steps: 3
  train_freq: 4
  gradient_steps: 8
  target_update_interval: 1000
  policy_kwargs:
    net_arch:
    - 128
    - 128
    n_quantiles: 16
  c: 50
  gamma: 0.9
  double_q: true
