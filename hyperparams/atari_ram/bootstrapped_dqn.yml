# Atari from RAM, for one core. Pass this file as --conf-file. The value agents share every key above policy_kwargs.

ALE/Freeway-v5:
  origin: provisional
  atari: ram
  normalize: {norm_obs: true, norm_reward: false, clip_obs: 5}
  env_wrapper:
    - gymnasium.wrappers.RepeatAction: {num_repeats: 2}
  n_timesteps: 160_000  # agent steps of 8 frames
  n_envs: 8
  learning_rate: lin_5e-4
  batch_size: 128
  buffer_size: 200_000
  learning_starts: 5000
  train_freq: 1
  target_update_interval: 500
  gamma: 0.95
  n_steps: 3
  double_q: true
  eval_freq: -1
  policy_kwargs:
    features_extractor_class: explore_wrappers.sb3.FourierFeatures
    torso_arch: [256, 128]
    net_arch: []
    normalize_images: false
  n_heads: 8
  n_quantiles: 8
  prior_scale: 0.1
  mask_probability: 1
