ALE/Seaquest-v5:
  n_timesteps: 200000
  n_envs: 8
  atari: ram
  normalize:
    norm_obs: true
    norm_reward: false
    clip_obs: 5
  eval_freq: -1
  eval_episodes: 1
  test_episodes: 10
  save_freq: -1
  learning_starts: 5000
  c: 50
  train_freq: 1
  batch_size: 64
  buffer_size: 200000
  learning_rate: lin_5e-4
  target_update_interval: 1000
  n_steps: 5
  policy_kwargs:
    net_arch:
    - 256
    - 128
    n_quantiles: 16
    normalize_images: false
