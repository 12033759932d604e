# How much augmentation does each task and plane want?
# After Azcona et al. 2020, "A Comparative Study of Existing and New Deep Learning Methods for
# Detecting Knee Injuries using the MRNet Dataset", section 4.1.

vary:
  augment_p: {low: 0.0, high: 1.0, step: 0.05}

trial:
  augment_p: 0.5  # the default config: it runs first, is never stopped, and is the baseline
  backbone: resnet18.tv_in1k
  pretrained: true
  pooling: logit_max
  epochs: 20
  optimizer: adam
  lr: 1.0e-5
  weight_decay: 0.1
  schedule: plateau
  plateau_patience: 3
  plateau_factor: 0.3

paper:
  ensemble_split: train  # used by protocol=paper only
