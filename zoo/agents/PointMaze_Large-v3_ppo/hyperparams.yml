PointMaze_Large-v3:
  n_timesteps: 300000
  n_envs: 8
  env_kwargs:
    continuing_task: false
    maze_map:
    - - 1
      - 1
      - 1
      - 1
      - 1
      - 1
      - 1
      - 1
      - 1
      - 1
      - 1
      - 1
    - - 1
      - 0
      - 0
      - 0
      - 0
      - 1
      - 0
      - 0
      - 0
      - 0
      - 0
      - 1
    - - 1
      - 0
      - 1
      - 1
      - 0
      - 1
      - 0
      - 1
      - 0
      - 1
      - 0
      - 1
    - - 1
      - 0
      - 0
      - 0
      - 0
      - 0
      - 0
      - 1
      - 0
      - 0
      - 0
      - 1
    - - 1
      - 0
      - 1
      - 1
      - 1
      - 1
      - 0
      - 1
      - 1
      - 1
      - 0
      - 1
    - - 1
      - 0
      - 0
      - 1
      - 0
      - 1
      - 0
      - 0
      - 0
      - 0
      - 0
      - 1
    - - 1
      - 1
      - 0
      - 1
      - 0
      - 1
      - 0
      - 1
      - 0
      - 1
      - 1
      - 1
    - - 1
      - r
      - 0
      - 1
      - 0
      - 0
      - 0
      - 1
      - 0
      - 0
      - g
      - 1
    - - 1
      - 1
      - 1
      - 1
      - 1
      - 1
      - 1
      - 1
      - 1
      - 1
      - 1
      - 1
  normalize:
    norm_obs: false
    norm_reward: true
  archive_reset:
    bins: 32
    search_steps: 200000
    real_fraction: 0.05
    episode_steps: 50
    match_rate: 0.3
  compile: true
  test_episodes: 50
  n_steps: 128
  batch_size: 256
  n_epochs: 5
  learning_rate: lin_1e-3
  gamma: 0.995
  ent_coef: 0.01
