MiniGrid-KeyCorridorS6R3-v0:
  n_timesteps: 1998848
  n_envs: 64
  compile: false
  eval_freq: -1
  eval_episodes: 1
  test_episodes: 100
  n_steps: 64
  batch_size: 512
  n_epochs: 3
  learning_rate: 0.0025
  gamma: 0.997
  intrinsic_gamma: 0.85
  gae_lambda: 0.9
  ent_coef: 0.03
  extrinsic_weight: 1
  normalize_rewards: true
  policy_kwargs:
    features_extractor_class: explore_wrappers.sb3.MiniGridCNN
    torso_arch:
    - 128
    net_arch:
    - 64
    activation_fn: nn.ReLU
  bonuses:
    feature_counts:
      coef: 0.004
