MiniGrid-DoorKey-16x16-v0:
  n_timesteps: 999424
  n_envs: 64
  normalize:
    norm_obs: false
    norm_reward: true
  eval_freq: -1
  eval_episodes: 1
  test_episodes: 100
  n_steps: 64
  batch_size: 512
  n_epochs: 4
  learning_rate: 0.001
  ent_coef: 0.01
  policy_kwargs:
    net_arch:
      pi:
      - 128
      - 64
      vf:
      - 64
      - 64
    activation_fn: nn.ReLU
    optimizer_kwargs:
      eps: 1.0e-05
      fused: true
  bonuses:
    sum:
      parts:
        counts:
          coef: 0.01
          episodic: true
        hash:
          coef: 0.005
