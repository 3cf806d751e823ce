# Keys are rl-baselines3-zoo's, plus `bonuses:`. The default policy depends on the observation space.

default:
  n_timesteps: 2e5
  n_envs: 8
  n_steps: 128
  batch_size: 128

atari:
  origin: paper
  n_timesteps: 1e7
  atari: pixels
  frame_stack: 4
  n_envs: 8
  n_steps: 128
  batch_size: 256
  n_epochs: 3
  learning_rate: lin_2.5e-4
  clip_range: lin_0.1
  ent_coef: 0.01

minigrid: &minigrid
  n_timesteps: 1e6
  n_envs: 64
  n_steps: 64
  batch_size: 512
  n_epochs: 4
  learning_rate: 1e-3
  ent_coef: 0.01
  normalize: {norm_obs: false, norm_reward: true}
  policy_kwargs:
    net_arch: {pi: [128, 64], vf: [64, 64]}
    activation_fn: nn.ReLU
    optimizer_kwargs: {eps: 1e-5, fused: true}
  bonuses:
    counts: {coef: 0.003, episodic: true}
    hash: {coef: 0.003, episodic: true}

MiniGrid-KeyCorridorS3R3-v0: &tuned_minigrid
  <<: *minigrid
  origin: tuned
  n_timesteps: 491_520

MiniGrid-KeyCorridorS4R3-v0:
  <<: *tuned_minigrid
  n_timesteps: 1_228_800

MiniGrid-DoorKey-16x16-v0:
  <<: *tuned_minigrid
  n_timesteps: 999_424
  bonuses:
    # An episode is long enough to exhaust its first-visit rewards, so episodic counts alone often fail.
    sum: {parts: {counts: {coef: 0.01, episodic: true}, hash: {coef: 0.005, warmup: 1000}}}

MiniGrid-MultiRoom-N4-S5-v0:
  <<: *tuned_minigrid
  n_timesteps: 204_800

explore/DeepSea-v0:
  origin: tuned
  n_timesteps: 1e5
  n_envs: 16
  n_steps: 64
  batch_size: 256
  learning_rate: lin_1e-3  # at a constant rate, the policy often regresses
  bonuses:
    counts: {coef: 0.02}
    hash: {coef: 0.02, warmup: 1000}
    rnd: {coef: 0.02}
    icm: {coef: 0.02}

explore/MazeB-v0: &maze
  deterministic: false  # the greedy action can move into a wall indefinitely
  n_timesteps: 3e5
  n_envs: 32
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  learning_rate: 1e-3
  ent_coef: 0.01

explore/MazeA-v0:
  <<: *maze
  origin: tuned
  n_timesteps: 1e5
  bonuses:
    exemplar: {coef: 0.005}

MountainCar-v0:
  origin: provisional
  n_timesteps: 8e4
  n_envs: 16
  normalize: true
  n_steps: 32
  batch_size: 128
  n_epochs: 6
  learning_rate: lin_2e-3
  gae_lambda: 0.98
  bonuses:
    exemplar: {coef: 1}

# The start and the goal are the two most distant cells, and only the goal has a reward.
PointMaze_Large-v3:
  origin: tuned
  n_timesteps: 3e5
  n_envs: 8
  n_steps: 128
  batch_size: 256
  n_epochs: 5
  learning_rate: lin_1e-3
  gamma: 0.995
  ent_coef: 0.01
  normalize: {norm_obs: false, norm_reward: true}
  archive_reset: {bins: 32, search_steps: 200_000, real_fraction: 0.05, episode_steps: 50, match_rate: 0.3}
  env_kwargs:
    continuing_task: false
    maze_map:
      - [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
      - [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1]
      - [1, 0, 1, 1, 0, 1, 0, 1, 0, 1, 0, 1]
      - [1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1]
      - [1, 0, 1, 1, 1, 1, 0, 1, 1, 1, 0, 1]
      - [1, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 1]
      - [1, 1, 0, 1, 0, 1, 0, 1, 0, 1, 1, 1]
      - [1, r, 0, 1, 0, 0, 0, 1, 0, 0, g, 1]
      - [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
