explore/MazeB-v0:
  n_timesteps: 300000
  n_envs: 32
  deterministic: false
  test_episodes: 2
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  learning_rate: 0.001
