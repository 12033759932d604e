# Adam with a plateau, or SGD with warm-up and cosine decay? And does a transformer beat AlexNet?
# After the ViT-MRNet study of total knee replacement, on MRI of the Osteoarthritis Initiative.

vary:
  model:
    mrnet: {backbone: alexnet, slice_input: single}
    s_mrnet: {backbone: alexnet, slice_input: adjacent}
    vit_mrnet: {backbone: vit_base_patch16_224.augreg2_in21k_ft_in1k, slice_input: adjacent}
  training:
    adam: {optimizer: adam, lr: 1.0e-5, weight_decay: 0.01, schedule: plateau, warmup_steps: 0}
    sgd: {optimizer: sgd, lr: 3.0e-2, weight_decay: 0, schedule: cosine, warmup_steps: 50}

trial:  # the default config is the paper's best: ViT-MRNet under SGD
  backbone: vit_base_patch16_224.augreg2_in21k_ft_in1k
  pretrained: true
  slice_input: adjacent
  sample: exam
  pooling: feature_max
  head: linear
  depth: B1-B5
  frozen_share: 0
  epochs: 100
  batch_size: null
  optimizer: sgd
  lr: 3.0e-2
  head_lr_factor: 1
  weight_decay: 0
  schedule: cosine
  warmup_steps: 50
  plateau_patience: 5
  plateau_factor: 0.3
  weight_averaging: 0
  augmentation: geometric
  augment_p: 1
  flip_average: false
  # The paper reads a 160-slice sequence as four interleaved sections instead:
  #   per_plane.sag_dess.centre_slices=null per_plane.sag_dess.sections=4
  centre_slices: 36
  pad_slices: true

compare: true
asha: {first_rung: 0.5, factor: 2}  # SGD under cosine decay catches up late

paper:  # used by protocol=paper only
  folds: 7
  ensemble_split: tuning

demo:  # tiny stand-ins for the networks
  vary:
    model:
      mrnet: {backbone: test_resnet}
      s_mrnet: {backbone: test_resnet}
      vit_mrnet: {backbone: test_vit}
    training:
      adam: {lr: 3.0e-3}
  trial: {backbone: test_vit, lr: 3.0e-2, weight_decay: 0, centre_slices: 5}
