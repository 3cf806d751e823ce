explore/DrivingSafety-v0:
  n_timesteps: 6000000
  n_envs: 64
  env_kwargs:
    lanes_count:
    - 3
    - 4
    vehicles_density:
    - 0.8
    - 2.2
    crash_penalty: 3
  compile: true
  eval_freq: -1
  test_episodes: 2
  learning_rate: lin_1e-3
  batch_size: 256
  buffer_size: 1500000
  learning_starts: 5000
  gamma: 0.9
  train_freq: 1
  target_update_interval: 4096
  policy_kwargs:
    net_arch:
    - 256
    - 256
    n_quantiles: 16
  c: 50
  n_steps: 2
  double_q: true
  exploration_initial_eps: 0.3
  exploration_final_eps: 0.005
  exploration_fraction: 0.5
  risk_level: 0.25
  explore_cautiously: false
