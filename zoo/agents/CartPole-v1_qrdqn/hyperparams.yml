CartPole-v1:
  n_timesteps: 25000
  n_envs: 4
  normalize:
    norm_obs: true
    norm_reward: false
  eval_freq: -1
  eval_episodes: 1
  test_episodes: 30
  learning_rate: lin_2e-3
  batch_size: 128
  buffer_size: 100000
  learning_starts: 1000
  n_steps: 5
  train_freq: 4
  gradient_steps: 4
  target_update_interval: 200
  policy_kwargs:
    net_arch:
    - 128
    - 128
    n_quantiles: 16
  exploration_final_eps: 0.01
  exploration_fraction: 0.5
