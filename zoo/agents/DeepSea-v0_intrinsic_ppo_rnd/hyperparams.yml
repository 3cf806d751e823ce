explore/DeepSea-v0:
  n_timesteps: 100000
  n_envs: 16
  env_kwargs:
    size: 16
  test_episodes: 2
  n_steps: 64
  batch_size: 256
  learning_rate: 0.001
  bonuses:
    rnd:
      normalize: centred
