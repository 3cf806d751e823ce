explore/DeepSea-v0:
  n_timesteps: 40000
  n_envs: 8
  env_kwargs:
    size: 20
  test_episodes: 2
  learning_rate: 0.001
  batch_size: 128
  buffer_size: 10000
  learning_starts: 128
  train_freq: 1
  target_update_interval: 32
  policy_kwargs:
    net_arch:
    - 20
    - 20
  n_heads: 20
  prior_scale: 50
  mask_probability: 1
