# One pretrained network a plane, or a quicker one that sees a whole exam at once?
# The four designs of Azcona et al. 2020, "A Comparative Study of Existing and New Deep Learning Methods for
# Detecting Knee Injuries using the MRNet Dataset", sections 4.1 to 4.4.

vary:
  design:
    pretrained:  # a logit a slice, and their maximum
      backbone: [resnet18.tv_in1k, resnet50.tv_in1k, resnet152.tv_in1k]
    scratch:  # a fixed number of slices as one image's channels
      pretrained: false
      slice_input: stacked
      augmentation: reduced
      slicing:
        interpolated: {slices: 15}
        middle: {centre_slices: 17, pad_slices: true}
    multi_plane: {pretrained: false, slice_input: stacked, augmentation: reduced, slices: 15, join: planes}
    multi_task: {pretrained: false, slice_input: stacked, augmentation: reduced, slices: 15, join: planes_and_tasks}

trial:  # the default config is the paper's best: the pretrained ResNet18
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
  augment_p: 0.5
  flip_average: false

compare: true
asha: {first_rung: 0.5, factor: 2, within: design}  # no design stops another

paper:  # used by protocol=paper only
  ensemble_split: train

demo:  # two tasks, so that the last design differs; tiny stand-ins for the ResNets
  tasks: [acl, meniscus]
  folds: 1
  vary:
    design:
      pretrained: {backbone: [test_resnet, test_efficientnet]}
  trial: {epochs: 4}
