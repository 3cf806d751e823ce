MountainCarContinuous-v0:
  n_timesteps: 40000
  n_envs: 8
  normalize:
    norm_obs: true
    norm_reward: false
  eval_freq: -1
  eval_episodes: 1
  learning_starts: 1000
  learning_rate: 0.002
  batch_size: 128
  tau: 0.02
  n_steps: 5
  train_freq: 4
  gradient_steps: 6
  policy_kwargs:
    net_arch:
    - 64
    - 64
  bonuses:
    hash:
      coef: 0.3
