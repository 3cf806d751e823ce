# Entries that were tuned for one task each, with `noveld` or a hand-written count key.

minigrid: &minigrid
  n_timesteps: 2e6
  n_envs: 128
  n_steps: 32
  batch_size: 1024
  n_epochs: 3
  learning_rate: 1e-3
  gamma: 0.99
  ent_coef: 0.01
  policy_kwargs:
    torso_arch: [128]
    net_arch: [64]
    activation_fn: nn.ReLU
    bfloat16: true  # false is faster on a CPU without bfloat16 instructions
  bonuses:
    counts: {coef: 0.02, episodic: true}

MiniGrid-MultiRoom-N6-v0:
  <<: *minigrid
  origin: tuned
  n_timesteps: 614_400
  n_envs: 64
  n_steps: 64
  ent_coef: 0.003
  bonuses:
    noveld: {coef: 0.02}

MiniGrid-ObstructedMaze-2Dlh-v0:
  <<: *minigrid
  origin: provisional
  n_timesteps: 6e6
  bonuses:
    # Full observations are a poor count key: each position of a dropped key creates novel ones.
    counts: {key: "explore_wrappers.envs.minigrid:ahead_and_in_hand", episodic: true, lifelong: true, coef: 0.02}

MiniGrid-LockedRoom-v0:
  <<: *minigrid
  origin: provisional
  n_timesteps: 7e6
  learning_rate: lin_1e-3
  bonuses:
    counts: {key: "explore_wrappers.envs.minigrid:ahead_and_in_hand", episodic: true, lifelong: true, coef: lin_0.02}
