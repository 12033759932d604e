# A kneetune run.
version: 1
demo: false
space: augmentation
retrained: false
varied: [augment_p, lr]
compare: false
fitted_epochs: {}
procedure:
  objective: auc
  protocol: holdout
  paper:
    ensemble_split: train
    test_split: false
  positive_from: {}
  split:
    tuning: 0.2
    test: 0.2
  folds: 1
  repeats: 1
  seed: 0
  mask_axes: null
  mask_values: null
  roi:
    labels: null
    size: null
    segmenter: null
data:
  fingerprint: '55a978cb416c3028'
  planes:
    axial: '255dc2fa736cbd7e'
  geometry:
    axial:
      slices: [2, 2]
      size: [16, 16]
      pixel_mm: null
      slice_mm: null
      orientations: null
      needs_side: false
  split_by: patient
  labels: {}
  volumes: []
identity:
  space: augmentation
  data: '55a978cb416c3028'
  splits: f65be0d1c9c058c3
  cells: [acl-axial]
  vary: [augment_p, lr]
  scheduler: asha
  paper.ensemble_split: train
  objective: auc
  protocol: holdout
  folds: 1
  repeats: 1
  seed: 0
  acl-axial.image_size: 16
  acl-axial.batch_size: 8
  acl-axial.epochs: 2
  acl-axial.backbone: test_efficientnet
  acl-axial.pretrained: false
config:
  tasks: null
  planes: [axial]
  positive_from: {}
  split:
    tuning: 0.2
    test: 0.2
  folds: 1
  mask_axes: null
  mask_values: null
  space: augmentation
  data: /data/knees/exams.csv
  out: sampled
  trial:
    image_size: null
    slices: null
    slice_ranges: null
    centre_slices: null
    pad_slices: false
    centre_crop: 1.0
    crop_mm: null
    field_mm: null
    network: classifier
    slice_input: single
    batch_size: 8
    epochs: 2
    optimizer: adam
    lr: 1.0e-05
    weight_decay: 0.1
    schedule: plateau
    warmup_steps: 0
    plateau_patience: 3
    plateau_factor: 0.3
    weight_averaging: 0.0
    augmentation: full
    augment_p: 0.5
    precision: auto
    backbone: test_efficientnet
    pretrained: false
    sample: exam
    sections: 1
    pooling: logit_max
    flip_average: false
    head: linear
    head_lr_factor: 1.0
    depth: B1-B5
    frozen_share: 0.0
    join: none
    unet_depth: 7
    unet_width: 16
    loss: cross_entropy
    boundary: false
    activation: softmax
    hidden_activation: relu
  weights: {}
  per_plane: {}
  vary:
    augment_p: [0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85,
      0.9, 0.95, 1.0]
    lr:
      low: 0.0001
      high: 0.01
      log: true
  trials: 2
  base: null
  roi:
    labels: null
    size: null
    segmenter: null
  objective: auc
  compare: false
  scheduler: asha
  asha:
    first_rung: null
    factor: 3
    within: null
  resources:
    cpus: 1
    gpus: 0.0
    max_disk: null
  budget: null
  fit_budget: false
  cluster: null
  storage: null
  repeats: 1
  seed: 0
  protocol: holdout
  paper:
    ensemble_split: train
    test_split: false
  dry_run: false
versions:
  python: '3.11.7'
  kneetune: '0.3.0'
  ray: '2.61.0'
  optuna: '5.1.0'
  torch: '2.14.1'
  timm: '1.0.32'
  albumentations: '2.0.8'
  numpy: '2.4.6'
