# Atari from RAM, for one core. Pass this file as --conf-file.

ALE/Venture-v5:
  origin: provisional
  atari: ram
  normalize: {norm_obs: true, norm_reward: false, clip_obs: 5}
  env_wrapper:
    - gymnasium.wrappers.RepeatAction: {num_repeats: 4}
  n_timesteps: 307_200  # agent steps of 16 frames
  n_envs: 16
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  learning_rate: 5e-4
  gamma: 0.98
  intrinsic_gamma: 0.95
  gae_lambda: 0.9
  ent_coef: 0.01
  extrinsic_weight: 5
  eval_freq: -1
  policy_kwargs:
    features_extractor_class: explore_wrappers.sb3.FourierFeatures
    torso_arch: [256]
    net_arch: [128]
    activation_fn: nn.ReLU
    normalize_images: false
    bfloat16: true  # false is faster on a CPU without bfloat16 instructions
  bonuses:
    # The full RAM is a poor key: enemy movement makes every state novel.
    counts: {key: "explore_wrappers.envs.atari:venture_cell", episodic: true, lifelong: true, coef: 0.1}
