# The VPC paper's agent on its mazes. Pass this file as --conf-file. Differences from the authors' code:
# - A3C's 16 workers are emulated: each env's 20 steps make one Adam step, from weights up to 15 steps newer than those
#   that acted. The workers share Adam's moments, and the gradient is weighted by the probability ratio.
# - A rollout continues into the next episode. A time limit is bootstrapped, and a terminal step has no consistency loss.
# - The view is not padded to 44 x 44, so there are 64 features and not 288. The first intrinsic rewards are similar.
# - The floor has no stars, and two characters fill the space outside the walls, where the authors use up to five.

explore/MazeA-v0: &maze
  origin: paper
  deterministic: false
  n_timesteps: 1e6
  env_kwargs: {characters: true}
  policy: CnnLstmPolicy
  policy_kwargs: {normalize_images: false, paper_init: true, bfloat16: false, optimizer_kwargs: {eps: 5e-10}}
  n_envs: 16
  n_steps: 20
  batch_size: 20
  n_epochs: 1
  gae_lambda: 1
  normalize_advantage: false
  clip_range: 1e6  # no clipping
  learning_rate: 1e-4
  max_grad_norm: 2  # the authors clip the gradient of 20 times the loss at 40; eps is divided by 20 too

explore/MazeB-v0:
  <<: *maze
  n_timesteps: 2e6
