# How much of a pretrained network should be fine-tuned?
# After the study of two-stage transfer learning with DenseNet201, for knee osteoarthritis on MRI.

vary:
  depth: [B5, B4-B5, B3-B5, B2-B5, B1-B5]  # B5 is the head, and B1 to B4 are the backbone's blocks

trial:
  depth: B1-B5  # the default config: the paper's best
  backbone: densenet201.tv_in1k
  pretrained: true
  slice_input: single
  sample: slice
  pooling: logit_max
  head: mlp
  frozen_share: 0.5  # ten epochs of the head alone, trained once for all depths
  epochs: 20
  batch_size: 4
  optimizer: rmsprop
  lr: 1.0e-5
  head_lr_factor: 1
  weight_decay: 0
  schedule: constant
  warmup_steps: 0
  plateau_patience: 3
  plateau_factor: 0.3
  weight_averaging: 0
  augmentation: geometric
  augment_p: 1
  flip_average: false
  # For sagittal DESS, the paper keeps these slices, and crops round the cartilage:
  #   trial.slice_ranges=31-70+91-110/160 roi.labels=[2,4] roi.size=224 roi.segmenter=EXPORT

compare: true
asha: {first_rung: 0.8, factor: 2}

paper:  # used by protocol=paper only: 6:2:2
  split: {test: 0.2, tuning: 0.25}
  test_split: true
  ensemble_split: tuning

demo:
  trial: {epochs: 4, batch_size: 32, lr: 1.0e-3}
