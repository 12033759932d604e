# A full grid with slow starters in it, strong augmentation and SGD under a warm-up, for `benchmarks.replay`.

vary:
  augment_p: [0, 0.2, 0.35, 0.5, 0.65, 0.8, 1]
  training:
    adam: {optimizer: adam, lr: 1.0e-4, weight_decay: 0.1, schedule: plateau, warmup_steps: 0}
    sgd: {optimizer: sgd, lr: 1.0e-2, weight_decay: 0, schedule: cosine, warmup_steps: 50}

trial:
  backbone: resnet18.tv_in1k
  pretrained: true
  slice_input: single
  sample: exam
  pooling: logit_max
  head: linear
  depth: B1-B5
  frozen_share: 0
  epochs: 20
  batch_size: 32
  optimizer: adam
  lr: 1.0e-4
  head_lr_factor: 1
  weight_decay: 0.1
  schedule: plateau
  warmup_steps: 0
  plateau_patience: 3
  plateau_factor: 0.3
  weight_averaging: 0
  augmentation: full
  augment_p: 0.5
  flip_average: false
  image_size: 64

split: {test: 0.5, tuning: 0.35}
seed: 1
scheduler: none
compare: true
