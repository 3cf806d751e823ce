explore/MazeA-v0:
  n_timesteps: 100000
  n_envs: 32
  deterministic: false
  test_episodes: 2
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  learning_rate: 0.001
  ent_coef: 0.01
  bonuses:
    exemplar:
      normalize: centred
