# Which backbone suits each task and plane? The ensemble then mixes them.
# After Shakhovska and Pukach 2022, "Comparative Analysis of Backbone Networks for Deep Knee MRI Classification Models".

vary:  # any timm name works; weights.<model>=FILE starts one from a file
  backbone: [alexnet, vgg11.tv_in1k, vgg16.tv_in1k, resnet18.tv_in1k, efficientnet_b0.ra_in1k]

trial:
  backbone: vgg16.tv_in1k  # the default config: it won six of the paper's nine cells
  pretrained: true
  slice_input: single
  sample: exam
  pooling: feature_max
  head: linear
  depth: B1-B5
  frozen_share: 0
  epochs: 10
  batch_size: null
  optimizer: adam
  lr: 1.0e-5
  head_lr_factor: 1
  weight_decay: 0.01
  schedule: plateau
  warmup_steps: 0
  plateau_patience: 5
  plateau_factor: 0.3
  weight_averaging: 0
  augmentation: geometric
  augment_p: 1
  flip_average: false

compare: true
asha: {first_rung: 0.5, factor: 2}  # backbones learn at different speeds, so they are judged late

paper:  # used by protocol=paper only
  ensemble_split: train

demo:  # tiny stand-ins for the larger networks
  vary:
    backbone: [alexnet, test_resnet, test_efficientnet, test_convnext, test_vit]
  trial: {backbone: test_resnet, epochs: 4, lr: 1.0e-3}
