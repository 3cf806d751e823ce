MiniGrid-ObstructedMaze-2Dlh-v0:
  n_timesteps: 6000000
  n_envs: 128
  eval_freq: -1
  eval_episodes: 1
  test_episodes: 100
  n_steps: 32
  batch_size: 1024
  n_epochs: 3
  learning_rate: 0.001
  gamma: 0.99
  ent_coef: 0.01
  policy_kwargs:
    torso_arch:
    - 128
    net_arch:
    - 64
    activation_fn: nn.ReLU
    bfloat16: true
  bonuses:
    counts:
      normalize: centred
      key: explore_wrappers.envs.minigrid:ahead_and_in_hand
      episodic: true
      lifelong: true
