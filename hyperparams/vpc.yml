# VPC computes the ICM intrinsic reward internally, so it needs no --bonus. The loss weights default to the paper's.

default:
  n_timesteps: 2e5
  n_envs: 8
  n_steps: 128
  batch_size: 128

explore/MazeA-v0: &maze
  origin: tuned
  deterministic: false  # the greedy action can move into a wall indefinitely
  n_timesteps: 1e5
  n_envs: 32
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  learning_rate: 1e-3

explore/MazeB-v0:
  <<: *maze
  n_timesteps: 3e5

# Differences from the paper: one Adam step on all 16 envs replaces A3C's asynchronous steps, time limits are
# bootstrapped, terminal steps have no consistency loss, and the loss weights are those of the authors' maze code.
doom:
  origin: paper
  n_timesteps: 1e7
  policy: CnnLstmPolicy
  frame_stack: 4
  n_envs: 16
  n_steps: 20
  batch_size: 320
  n_epochs: 1
  gae_lambda: 1
  normalize_advantage: false
  learning_rate: 1e-4
  max_grad_norm: 2  # the authors clip the gradient of 20 times the loss at 40
  policy_kwargs: {paper_init: true}
