# The search for the best segmenter, which space=joint runs on data that has masks and no labels.

portfolio:  # strongest first: the default config is the first that the budget affords
  wide: {unet_width: 32, lr: 2.0e-3}
  narrow: {unet_width: 16, lr: 3.0e-3}

vary:
  unet_width: [32, 16]
  lr: {low: 3.0e-4, high: 1.0e-2, log: true}
  weight_decay: {low: 1.0e-3, high: 0.3, log: true}
  loss: [dice_cross_entropy, cross_entropy]
  boundary: [false, true]
  slice_input: [adjacent, single]
  augmentation: [affine, mild, flip]
  augment_p: {low: 0.1, high: 1.0}

trial:  # the recipe that the portfolio's are laid over
  network: unet
  loss: dice_cross_entropy
  boundary: false
  activation: softmax
  hidden_activation: relu
  unet_depth: 7
  unet_width: 16
  slice_input: adjacent
  epochs: 30
  batch_size: 16
  optimizer: adamw
  lr: 3.0e-3
  weight_decay: 0.05
  schedule: cosine
  warmup_steps: 50
  plateau_patience: 3
  plateau_factor: 0.3
  weight_averaging: 0
  augmentation: affine
  augment_p: 0.5

refits: 1
asha: {first_rung: 0.35, factor: 3}

demo:
  planes: [sagittal]
  trials: 4
  portfolio: null
  vary: {unet_width: [8, 4]}
  trial: {unet_width: 8, epochs: 5, lr: 1.0e-2}
