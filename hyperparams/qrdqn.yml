# QR-DQN. The keys are sb3-contrib's, plus double_q, kappa and warmup_action_repeat.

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
  policy_kwargs: {net_arch: [128, 128], n_quantiles: 32}

# docs/methods/qrdqn.md lists the differences from the paper.
atari: &atari
  origin: paper
  atari: pixels
  frame_stack: 4
  n_timesteps: 1e7
  learning_starts: 50_000
  exploration_fraction: 0.025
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
  exploration_fraction: 0.1
  exploration_final_eps: 0.01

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
  exploration_final_eps: 0.01
  exploration_fraction: 0.5

MountainCar-v0:
  <<: *classic
  n_timesteps: 80_000
  n_envs: 16
  gradient_steps: 16
  learning_starts: 16_000
  warmup_action_repeat: 30  # a fifth of the warm-up episodes then reach the goal; with 1, none does
  exploration_fraction: 0.03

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
  exploration_fraction: 0.15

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
  exploration_fraction: 0.03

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
  exploration_fraction: 0.03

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
  exploration_fraction: 0.03
  exploration_final_eps: 0.01

# highway-env's other tasks, on the numba port. benchmarks/studies/driving_tasks.py measures these entries.
merge-v0: &highway
  origin: tuned
  n_timesteps: 60_000
  n_envs: 32
  normalize: {norm_obs: true, norm_reward: false}
  learning_rate: lin_2e-3
  batch_size: 128
  buffer_size: 100_000
  learning_starts: 1000
  gamma: 0.9
  n_steps: 3
  double_q: true
  train_freq: 1
  target_update_interval: 1000
  exploration_fraction: 0.3
  exploration_final_eps: 0.02
  eval_freq: -1  # evaluation on the reference simulator is slower than training
  policy_kwargs: {net_arch: [128, 128], n_quantiles: 16}
roundabout-v0: {<<: *highway, n_timesteps: 40_000}
intersection-v0:
  <<: *highway
  n_timesteps: 150_000
  normalize: false  # an absent vehicle's row must stay zero
  batch_size: 64
  gradient_steps: 4
  target_update_interval: 500
  exploration_final_eps: 0.05
  policy_kwargs: {features_extractor_class: explore_wrappers.sb3.VehicleSetExtractor, net_arch: [64], n_quantiles: 8}

# A baseline: epsilon-greedy does not solve this task.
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
  exploration_fraction: 0.03
  exploration_final_eps: 0.05
