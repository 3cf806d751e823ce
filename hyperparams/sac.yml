# Keys are rl-baselines3-zoo's, plus `bonuses:`. The default policy depends on the observation space.

default:
  n_timesteps: 5e4
  learning_starts: 1000

# Actions are penalised and only the goal is rewarded, so without a bonus the agent learns to output zero force.
MountainCarContinuous-v0:
  origin: tuned
  n_timesteps: 40_000
  n_envs: 8
  normalize: {norm_obs: true, norm_reward: false}
  learning_starts: 1000
  learning_rate: 2e-3
  batch_size: 128
  tau: 0.02
  n_steps: 5
  train_freq: 4
  gradient_steps: 6
  policy_kwargs: {net_arch: [64, 64]}
  bonuses:
    hash: {coef: 0.3, warmup: 1000}
