ALE/Venture-v5:
  n_timesteps: 307200
  n_envs: 16
  atari: ram
  env_wrapper:
  - gymnasium.wrappers.RepeatAction:
      num_repeats: 4
  normalize:
    norm_obs: true
    norm_reward: false
    clip_obs: 5
  eval_freq: -1
  eval_episodes: 1
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  learning_rate: 0.0005
  gamma: 0.98
  intrinsic_gamma: 0.95
  gae_lambda: 0.9
  ent_coef: 0.01
  extrinsic_weight: 5
  policy_kwargs:
    features_extractor_class: explore_wrappers.sb3.FourierFeatures
    torso_arch:
    - 256
    net_arch:
    - 128
    activation_fn: nn.ReLU
    normalize_images: false
    bfloat16: true
