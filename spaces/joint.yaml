# The search to run for the best model. Give it a budget, as in budget=8h, and nothing else.
# It starts from a portfolio of strong recipes, and exports an average of the leaders, refitted on all but the test exams.

portfolio:  # strongest first: the default config is the first that the budget affords
  convnext: {backbone: convnext_tiny.fb_in22k_ft_in1k, optimizer: adamw, lr: 1.5e-4, augmentation: mild}
  efficientnet: {backbone: efficientnet_b0.ra_in1k, optimizer: adamw, lr: 1.0e-3, augmentation: mild}
  resnet: {backbone: resnet18.tv_in1k, optimizer: adamw, lr: 6.0e-4, augmentation: mild}
  dinov2: {backbone: vit_small_patch14_dinov2.lvd142m, optimizer: adamw, lr: 2.0e-5, augmentation: mild}

vary:
  backbone:
    - convnext_tiny.fb_in22k_ft_in1k
    - efficientnet_b0.ra_in1k
    - resnet18.tv_in1k
    - vit_small_patch14_dinov2.lvd142m
    - resnet34.tv_in1k
  training:  # each optimizer has a range of its own
    adamw:
      optimizer: adamw
      lr: {low: 1.0e-5, high: 3.0e-3, log: true}
      weight_decay: {low: 1.0e-3, high: 0.3, log: true}
    sgd:
      optimizer: sgd
      lr: {low: 1.0e-3, high: 5.0e-2, log: true}
      weight_decay: {low: 1.0e-5, high: 1.0e-3, log: true}
  image_size: [null, 192]  # null: the data's own
  head_lr_factor: [1, 3, 10]
  augmentation: [mild, geometric, full]
  augment_p: {low: 0.3, high: 1.0}
  depth: [B1-B5, B2-B5, B3-B5]
  slice_input: [adjacent, single]
  pooling: [attention, feature_max, logit_max]
  weight_averaging: [1, 0]

trial:  # the recipe that the portfolio's are laid over
  backbone: resnet18.tv_in1k
  pretrained: true
  slice_input: adjacent
  sample: exam
  pooling: attention
  head: linear
  depth: B1-B5
  frozen_share: 0
  epochs: 20
  batch_size: null
  optimizer: adamw
  lr: 6.0e-4
  head_lr_factor: 3
  weight_decay: 0.05
  schedule: cosine
  warmup_steps: 50
  plateau_patience: 3
  plateau_factor: 0.3
  weight_averaging: 1
  augmentation: geometric
  augment_p: 0.8
  flip_average: true

multitask: true  # one network a plane serves all the tasks
members: 4
refits: 3
on_masks: joint_unet
asha: {first_rung: 0.35, factor: 3}

demo:  # tiny stand-ins for the networks
  trials: 8
  vary:
    backbone: [test_resnet, test_efficientnet]
    image_size: [null, 32]
  trial: {backbone: test_resnet, lr: 2.0e-3, weight_decay: 0.05, epochs: 5}
