Acrobot-v1:
  n_timesteps: 50000
  n_envs: 8
  normalize:
    norm_obs: true
    norm_reward: false
  eval_freq: -1
  eval_episodes: 1
  test_episodes: 100
  learning_rate: lin_1.5e-3
  batch_size: 128
  buffer_size: 50000
  learning_starts: 1000
  n_steps: 2
  train_freq: 4
  gradient_steps: 24
  target_update_interval: 32
  policy_kwargs:
    torso_arch:
    - 128
    - 128
    net_arch: []
  prior_scale: 10
  gamma: 0.99
