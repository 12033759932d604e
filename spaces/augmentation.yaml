# How much augmentation does each task and plane want?
# After Azcona et al. 2020, "A Comparative Study of Existing and New Deep Learning Methods for
# Detecting Knee Injuries using the MRNet Dataset", section 4.1.

vary:
  augment_p: {low: 0.0, high: 1.0, step: 0.05}

trial:
  augment_p: 0.5  # the default config: it runs first, is never stopped, and is the baseline
  backbone: resnet18.tv_in1k
  pretrained: true
  slice_input: single
  sample: exam
  pooling: logit_max
  head: linear
  depth: B1-B5
  frozen_share: 0
  epochs: 20
  batch_size: null
  optimizer: adam
  lr: 1.0e-5
  head_lr_factor: 1
  weight_decay: 0.1
  schedule: plateau
  warmup_steps: 0
  plateau_patience: 3
  plateau_factor: 0.3
  weight_averaging: 0
  augmentation: full
  flip_average: false

paper:
  ensemble_split: train  # used by protocol=paper only
