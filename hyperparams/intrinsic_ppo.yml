# PPO with one value head for the extrinsic reward and one for the intrinsic reward. The Atari settings are the RND paper's.

default:
  n_timesteps: 2e5
  n_envs: 16
  n_steps: 128
  batch_size: 256
  n_epochs: 10
  learning_rate: lin_1e-3
  gamma: 0.99
  ent_coef: 0.01
  extrinsic_weight: 1
  episodic_intrinsic: true
  normalize_rewards: true
  imitation_coef: 0.1
  policy_kwargs: {normalize_observations: true}

atari: &atari
  origin: paper
  atari: pixels
  frame_stack: 4
  env_kwargs: {max_num_frames_per_episode: 18_000}
  n_timesteps: 4.9e8
  n_envs: 128
  n_steps: 128
  batch_size: 4096
  n_epochs: 4
  learning_rate: 1e-4
  clip_range: 0.1
  ent_coef: 0.001
  bonuses:
    # The authors train on a quarter of a rollout in each of 4 epochs, which equals one pass in batches of 1024.
    rnd: {coef: 1, normalize: return_std, batch_size: 1024}
ALE/Venture-v5: *atari
ALE/PrivateEye-v5: *atari
ALE/MontezumaRevenge-v5: {<<: *atari, fast: false}  # rooms are read from RAM, which the native vector env does not expose
ALE/Seaquest-v5: *atari
ALE/Freeway-v5: *atari

# One recipe for all tasks, with --bonus feature_counts. minigrid_per_task/ has entries for other bonuses.
minigrid: &minigrid
  n_timesteps: 2e6
  n_envs: 64
  n_steps: 64
  batch_size: 512
  n_epochs: 3
  learning_rate: 2.5e-3
  gamma: 0.997
  intrinsic_gamma: 0.85
  gae_lambda: 0.9
  ent_coef: 0.03
  extrinsic_weight: 1
  normalize_rewards: true
  policy_kwargs:
    features_extractor_class: explore_wrappers.sb3.MiniGridCNN
    torso_arch: [128]
    net_arch: [64]
    activation_fn: nn.ReLU
  bonuses:
    feature_counts: {coef: 0.004}
    counts: {coef: 0.02, episodic: true}
    noveld: {coef: 0.02}
# Measured in benchmarks/studies/minigrid_recipe.py.
MiniGrid-MultiRoom-N6-v0: {<<: *minigrid, origin: tuned, n_timesteps: 512_000}
MiniGrid-DoorKey-16x16-v0: {<<: *minigrid, origin: tuned, n_timesteps: 1_024_000}
MiniGrid-KeyCorridorS4R3-v0: {<<: *minigrid, origin: tuned, n_timesteps: 1_228_800}
MiniGrid-ObstructedMaze-2Dlh-v0: {<<: *minigrid, origin: tuned, n_timesteps: 1_433_600}
MiniGrid-KeyCorridorS6R3-v0: {<<: *minigrid, origin: tuned, n_timesteps: 1_998_848}

explore/DeepSea-v0:
  n_timesteps: 1e5
  n_envs: 16
  n_steps: 64
  batch_size: 256
  learning_rate: 1e-3

doom: &doom
  origin: provisional
  env_kwargs: {action_repeat: 4}  # one step turns by only 7 degrees, so a random policy barely moves
  n_timesteps: 512_000  # agent steps of 4 env steps
  n_envs: 16
  normalize: {norm_obs: true, norm_reward: false}  # most rooms are dark
  policy: CnnPolicy
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  learning_rate: 4e-4
  gamma: 0.99
  intrinsic_gamma: 0.97
  ent_coef: 0.005
  eval_freq: -1
  policy_kwargs:
    normalize_images: false
    features_extractor_kwargs: {features_dim: 256}
  bonuses:
    # Coarse cells: at fine resolution, a nearby wall's texture would stay novel indefinitely.
    hash: &cells {coef: 0.02, bits: 18, image_size: 4, warmup: 1000, episodic: true, lifelong: true}

explore/DoomVerySparse-v0:
  <<: *doom
  n_timesteps: 307_200
  n_epochs: 3
  intrinsic_gamma: 0.99
  gae_lambda: 0.97
  ent_coef: 0.01
  bonuses:
    noveld: {coef: 0.02}
    hash: *cells
