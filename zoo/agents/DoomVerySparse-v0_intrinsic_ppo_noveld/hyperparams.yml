explore/DoomVerySparse-v0:
  n_timesteps: 307200
  n_envs: 16
  policy: CnnPolicy
  env_kwargs:
    action_repeat: 4
  normalize:
    norm_obs: true
    norm_reward: false
  eval_freq: 30720
  eval_episodes: 20
  test_episodes: 2
  n_steps: 64
  batch_size: 256
  n_epochs: 3
  learning_rate: 0.0004
  gamma: 0.99
  intrinsic_gamma: 0.99
  ent_coef: 0.01
  policy_kwargs:
    normalize_images: false
    features_extractor_kwargs:
      features_dim: 256
  gae_lambda: 0.97
  bonuses:
    noveld:
      normalize: centred
