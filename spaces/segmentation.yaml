# Which loss and which activation give a U-Net the most exact bone and cartilage surfaces?
# After the study of activation and loss functions for knee segmentation, on OAI-ZIB.

vary:  # loss may also be focal or dice_cross_entropy; hidden_activation and slice_input can be varied too
  loss: [cross_entropy, dice]
  boundary: [false, true]
  activation: [none, relu, sigmoid, softmax, sigmoid_everywhere, softmax_everywhere]

trial:
  network: unet
  loss: cross_entropy  # the default config: the paper's lowest distance
  boundary: true
  activation: softmax
  hidden_activation: relu
  unet_depth: 7
  unet_width: 16
  slice_input: single
  epochs: 40
  batch_size: 10
  optimizer: adam
  lr: 1.0e-3
  weight_decay: 0
  schedule: constant
  warmup_steps: 0
  plateau_patience: 3
  plateau_factor: 0.3
  weight_averaging: 0
  augmentation: flip
  augment_p: 0.5

compare: true

paper:  # used by protocol=paper only: 70:20:10
  split: {test: 0.1, tuning: 0.222}
  test_split: true

demo:
  planes: [sagittal]
  trial: {schedule: cosine, epochs: 6}
  asha: {first_rung: 3}
