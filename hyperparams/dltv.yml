# DLTV: QR-DQN that explores by its return distributions' upper tails, with no epsilon.

default: &default
  n_timesteps: 1e5
  learning_rate: 1e-3
  batch_size: 128
  buffer_size: 100_000
  learning_starts: 1000
  train_freq: 4
  target_update_interval: 250
  c: 50
  policy_kwargs: {net_arch: [128, 128], n_quantiles: 32}

# docs/methods/dltv.md lists the differences from the paper.
atari: &atari
  origin: paper
  atari: pixels
  frame_stack: 4
  n_timesteps: 1e7
  learning_starts: 50_000
  c: 50
ALE/Venture-v5: *atari
ALE/PrivateEye-v5: *atari
ALE/MontezumaRevenge-v5: {<<: *atari, fast: false}  # rooms are read from RAM, which the native vector env does not expose
ALE/Seaquest-v5: *atari
ALE/Freeway-v5: *atari

# For benchmarks/studies/minatar_dltv.py; not tuned. QR-DQN and DLTV share every key down to policy_kwargs.
minatar:
  n_timesteps: 1e6
  compile: true
  n_envs: 64
  learning_rate: 5e-4
  batch_size: 256
  buffer_size: 100_000
  learning_starts: 5000
  train_freq: 1
  gradient_steps: 2  # 8 replayed samples per env step, as on Atari
  target_update_interval: 2000
  policy_kwargs: {features_extractor_class: explore_wrappers.sb3.GridCNN, net_arch: [128], n_quantiles: 32}
  c: 50

# Tuned and measured in benchmarks/studies/entries.py.
CartPole-v1: &classic
  origin: tuned
  n_timesteps: 25_000
  n_envs: 4
  normalize: {norm_obs: true, norm_reward: false}
  learning_rate: lin_2e-3
  batch_size: 128
  buffer_size: 100_000
  learning_starts: 1000
  n_steps: 5
  train_freq: 4
  gradient_steps: 4
  target_update_interval: 200
  policy_kwargs: {net_arch: [128, 128], n_quantiles: 16}
  c: 5

MountainCar-v0:
  <<: *classic
  n_timesteps: 80_000
  n_envs: 16
  gradient_steps: 16
  learning_starts: 16_000
  warmup_action_repeat: 30  # a fifth of the warm-up episodes then reach the goal; with 1, none does
  c: 5

LunarLander-v3:
  <<: *classic
  n_timesteps: 400_000
  n_envs: 16
  gradient_steps: 16
  gamma: 0.997
  n_steps: 3
  double_q: true
  target_update_interval: 64
  policy_kwargs: {net_arch: [64, 64], n_quantiles: 16}
  c: 50

Acrobot-v1:
  <<: *classic
  n_timesteps: 50_000
  n_envs: 8
  learning_rate: lin_1.5e-3
  buffer_size: 50_000
  gamma: 0.99
  n_steps: 2
  gradient_steps: 24
  target_update_interval: 32
  c: 100

highway-fast-v0:
  <<: *classic
  n_timesteps: 160_000
  n_envs: 32
  learning_rate: lin_1e-3
  gamma: 0.9
  n_steps: 3
  double_q: true
  gradient_steps: 8
  target_update_interval: 1000
  eval_freq: -1  # evaluation on the reference simulator is slower than training
  c: 50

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
  policy_kwargs: {net_arch: [128, 128], n_quantiles: 32}
  c: 50

# highway-env's other tasks, on the numba port. Not tuned.
merge-v0: &highway
  <<: *default
  n_timesteps: 2e4
  learning_rate: 5e-4
  batch_size: 64
  learning_starts: 200
  gamma: 0.8
  train_freq: 1
  target_update_interval: 50
  eval_freq: 5000
roundabout-v0: *highway
intersection-v0: *highway

# Most seeds fail at size 12. Use bootstrapped_dqn for this task.
explore/DeepSea-v0:
  n_timesteps: 1e5
  n_envs: 8
  learning_rate: 1e-3
  batch_size: 128
  buffer_size: 10_000
  learning_starts: 128
  train_freq: 1
  target_update_interval: 32
  policy_kwargs: {net_arch: [50, 50], n_quantiles: 8}
  prior_scale: 30
  c: 250
