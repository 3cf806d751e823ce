# DQN, with Stable-Baselines3's keys. Intrinsic rewards are recomputed on replay unless the entry says `rescore: false`.

default: &default
  n_timesteps: 1e5
  learning_rate: 1e-3
  batch_size: 128
  buffer_size: 100_000
  learning_starts: 1000
  train_freq: 4
  target_update_interval: 250
  exploration_fraction: 0.1
  exploration_final_eps: 0.02
  policy_kwargs: {net_arch: [128, 128]}

atari:
  atari: pixels
  frame_stack: 4
  n_timesteps: 1e7
  learning_starts: 50_000
  buffer_size: 1_000_000
  learning_rate: 1e-4
  target_update_interval: 1000
  exploration_final_eps: 0.01

CartPole-v1:
  <<: *default
  n_timesteps: 5e4
  learning_rate: lin_1e-3
  n_steps: 3

# The driving study's settings (docs/driving.md). The four value agents share all but the last lines.
explore/DrivingSafety-v0:
  origin: tuned
  n_timesteps: 3e5
  n_envs: 32
  learning_rate: lin_1e-3
  batch_size: 128
  buffer_size: 300_000
  learning_starts: 2000
  gamma: 0.9
  train_freq: 1
  target_update_interval: 2000
  eval_freq: -1  # evaluation on the reference simulator is slower than training
  policy_kwargs: {net_arch: [128, 128]}
  exploration_fraction: 0.3
  exploration_final_eps: 0.01

# highway-env's own tasks. Not tuned.
highway-fast-v0: &highway
  <<: *default
  n_timesteps: 2e4
  learning_rate: 5e-4
  batch_size: 64
  learning_starts: 200
  gamma: 0.8
  train_freq: 1
  target_update_interval: 50
  eval_freq: 5000
merge-v0: *highway
roundabout-v0: *highway
intersection-v0: *highway

explore/DeepSea-v0:
  n_timesteps: 1e5
  n_envs: 8
  learning_rate: 1e-3
  batch_size: 128
  buffer_size: 10_000
  learning_starts: 128
  train_freq: 1
  target_update_interval: 32
  policy_kwargs: {net_arch: [50, 50]}
  exploration_fraction: 0.1
  exploration_final_eps: 0.05
