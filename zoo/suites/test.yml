# Held-out tasks: nothing is tuned on them, and they are run only on release candidates. min_return is the return of
# a policy that never finds the reward, or in the `dense` group a random policy's. max_return is approximate.

fetch_reach:  # Dict observations
  group: sparse
  env: FetchReach-v4
  n_timesteps: 2e5
  min_return: -50
  max_return: -2

point_u_maze:  # Dict observations, random starts and goals
  group: sparse
  env: PointMaze_UMaze-v3
  env_kwargs: {continuing_task: false}
  n_timesteps: 1e5
  min_return: 0
  max_return: 1

lava_crossing:
  group: sparse
  env: MiniGrid-LavaCrossingS9N1-v0
  n_timesteps: 4e5
  min_return: 0
  max_return: 0.95

door_key:
  group: sparse
  env: MiniGrid-DoorKey-8x8-v0
  n_timesteps: 2e5
  min_return: 0
  max_return: 0.97

door_key_pixels:
  group: sparse
  env: MiniGrid-DoorKey-6x6-v0
  env_wrapper: [minigrid.wrappers.RGBImgPartialObsWrapper, minigrid.wrappers.ImgObsWrapper]
  n_timesteps: 1e5
  min_return: 0
  max_return: 0.96

dynamic_obstacles:  # stochastic dynamics
  group: sparse
  env: MiniGrid-Dynamic-Obstacles-8x8-v0
  n_timesteps: 2e5
  min_return: 0
  max_return: 0.94

freeway:  # sticky actions
  group: sparse
  env: MinAtar/Freeway-v1
  n_timesteps: 3e5
  min_return: 0
  max_return: 50

acrobot:
  group: sparse
  env: Acrobot-v1
  n_timesteps: 1e5
  min_return: -500
  max_return: -70

breakout:
  group: dense
  env: MinAtar/Breakout-v1
  n_timesteps: 2e5
  min_return: 0.4
  max_return: 15

reacher:
  group: dense
  env: Reacher-v5
  n_timesteps: 1e5
  min_return: -43
  max_return: -4

hopper:
  group: dense
  env: Hopper-v5
  n_timesteps: 1e5
  min_return: 17
  max_return: 3000

inverted_double_pendulum:
  group: dense
  env: InvertedDoublePendulum-v5
  n_timesteps: 1e5
  min_return: 47
  max_return: 9350
