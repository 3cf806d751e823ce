explore/DoomSparse-v0:
  n_timesteps: 512000
  n_envs: 16
  policy: CnnPolicy
  env_kwargs:
    action_repeat: 4
  normalize:
    norm_obs: true
    norm_reward: false
  eval_freq: -1
  eval_episodes: 1
  test_episodes: 100
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  learning_rate: 0.0004
  gamma: 0.99
  intrinsic_gamma: 0.97
  ent_coef: 0.005
  policy_kwargs:
    normalize_images: false
    features_extractor_kwargs:
      features_dim: 256
  bonuses:
    hash:
      normalize: centred
      bits: 18
      image_size: 4
      episodic: true
      lifelong: true
