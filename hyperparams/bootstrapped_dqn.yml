# Bootstrapped DQN with randomised priors. net_arch is each head's; torso_arch comes before the heads.

default: &default
  n_timesteps: 1e5
  learning_rate: 1e-3
  batch_size: 128
  buffer_size: 100_000
  learning_starts: 1000
  train_freq: 4
  target_update_interval: 250
  n_heads: 10
  prior_scale: 3
  policy_kwargs: {torso_arch: [128], net_arch: [32]}

# docs/methods/bootstrapped_dqn.md lists the differences from the paper.
atari: &atari
  origin: paper
  atari: pixels
  frame_stack: 4
  n_timesteps: 1e7
  learning_starts: 50_000
  learning_rate: 1e-4
  batch_size: 32
  target_update_interval: 10_000
  max_grad_norm: 10
  exploration_initial_eps: 1
  exploration_final_eps: 0.01
  exploration_fraction: 0.025
  mask_probability: 1
  prior_scale: 0
  double_q: true
ALE/Venture-v5: *atari
ALE/PrivateEye-v5: *atari
ALE/MontezumaRevenge-v5: {<<: *atari, fast: false}  # rooms are read from RAM, which the native vector env does not expose
ALE/Seaquest-v5: *atari
ALE/Freeway-v5: *atari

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
  policy_kwargs: {torso_arch: [128, 128], net_arch: []}
  prior_scale: 3

MountainCar-v0:
  <<: *classic
  n_timesteps: 60_000
  prior_scale: 30

LunarLander-v3:
  <<: *classic
  n_timesteps: 400_000
  n_envs: 16
  gradient_steps: 16
  gamma: 0.99  # at 0.997, the squared error overestimates the values until they diverge
  target_update_interval: 256
  policy_kwargs: {torso_arch: [64, 64], net_arch: []}
  prior_scale: 0.1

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
  prior_scale: 10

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
  prior_scale: 3
  normalize_rewards: false  # prior_scale was tuned in reward units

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
  policy_kwargs: {torso_arch: [128, 128], net_arch: [], normalize_rewards: false}
  prior_scale: 0.3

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

explore/DeepSea-v0:
  origin: tuned
  n_timesteps: 1e5
  n_envs: 8
  learning_rate: 1e-3
  batch_size: 128
  buffer_size: 10_000
  learning_starts: 128
  train_freq: 1
  target_update_interval: 32
  policy_kwargs: {net_arch: [20, 20]}
  n_heads: 20
  prior_scale: 50
  normalize_rewards: false  # prior_scale was tuned in reward units
  mask_probability: 1
