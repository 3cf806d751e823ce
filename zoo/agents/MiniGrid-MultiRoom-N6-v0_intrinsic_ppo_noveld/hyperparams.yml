MiniGrid-MultiRoom-N6-v0:
  n_timesteps: 614400
  n_envs: 64
  eval_freq: -1
  eval_episodes: 1
  test_episodes: 100
  n_steps: 64
  batch_size: 1024
  n_epochs: 3
  learning_rate: 0.001
  gamma: 0.99
  ent_coef: 0.003
  policy_kwargs:
    torso_arch:
    - 128
    net_arch:
    - 64
    activation_fn: nn.ReLU
    bfloat16: true
  bonuses:
    noveld:
      normalize: centred
