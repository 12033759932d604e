# A kneetune run.
version: 1
demo: false
space: segmentation
retrained: false
varied: []
compare: true
fitted_epochs: {}
procedure:
  objective: dice
  protocol: holdout
  paper:
    ensemble_split: train
    test_split: true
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
  fingerprint: f7defed970ec3602
  planes:
    axial: '807fe0f3ff01bec2'
    coronal: '8491a870aa494d2d'
    sagittal: ba9d826067e54eec
    axial mask: '9c67c3491b9a78cd'
    coronal mask: '9396f74c682265ac'
    sagittal mask: b2d52935878a7ed3
  geometry:
    axial:
      slices: [16, 16]
      size: [16, 16]
      pixel_mm: [9.6, 9.6]
      slice_mm: [6.0, 6.0]
      orientations: [axial]
      needs_side: false
    coronal:
      slices: [16, 16]
      size: [16, 16]
      pixel_mm: [9.6, 9.6]
      slice_mm: [6.0, 6.0]
      orientations: [coronal]
      needs_side: false
    sagittal:
      slices: [6, 6]
      size: [16, 16]
      pixel_mm: [6.0, 6.0]
      slice_mm: [9.6, 9.6]
      orientations: [sagittal]
      needs_side: false
  split_by: exam
  labels:
    femur: 1
    femoral_cartilage: 2
    tibia: 3
    tibial_cartilage: 4
  volumes:
  - [axial, coronal, sagittal]
identity:
  space: segmentation
  data: f7defed970ec3602
  splits: '88f6a8b245d012cf'
  cells: [mask-axial, mask-coronal, mask-sagittal]
  vary: []
  scheduler: asha
  paper.ensemble_split: train
  objective: dice
  protocol: holdout
  paper.test_split: true
  folds: 1
  repeats: 1
  seed: 0
  mask-axial.image_size: 16
  mask-axial.field_mm: 96.0
  mask-axial.network: unet
  mask-axial.batch_size: 10
  mask-axial.epochs: 2
  mask-axial.lr: 0.02
  mask-axial.weight_decay: 0.0
  mask-axial.schedule: constant
  mask-axial.augmentation: flip
  mask-axial.unet_depth: 2
  mask-axial.unet_width: 2
  mask-axial.loss: dice
  mask-coronal.image_size: 16
  mask-coronal.field_mm: 96.0
  mask-coronal.network: unet
  mask-coronal.batch_size: 10
  mask-coronal.epochs: 2
  mask-coronal.lr: 0.02
  mask-coronal.weight_decay: 0.0
  mask-coronal.schedule: constant
  mask-coronal.augmentation: flip
  mask-coronal.unet_depth: 2
  mask-coronal.unet_width: 2
  mask-coronal.loss: dice
  mask-sagittal.image_size: 16
  mask-sagittal.field_mm: 96.0
  mask-sagittal.network: unet
  mask-sagittal.batch_size: 10
  mask-sagittal.epochs: 2
  mask-sagittal.lr: 0.02
  mask-sagittal.weight_decay: 0.0
  mask-sagittal.schedule: constant
  mask-sagittal.augmentation: flip
  mask-sagittal.unet_depth: 2
  mask-sagittal.unet_width: 2
  mask-sagittal.loss: dice
config:
  tasks: null
  planes: null
  positive_from: {}
  split:
    tuning: 0.2
    test: 0.2
  folds: null
  mask_axes: null
  mask_values: null
  space: segmentation
  data: /data/knees/volumes
  out: segmenter
  trial:
    image_size: null
    slices: null
    slice_ranges: null
    centre_slices: null
    pad_slices: false
    centre_crop: 1.0
    crop_mm: null
    field_mm: null
    network: unet
    slice_input: single
    batch_size: 10
    epochs: 2
    optimizer: adam
    lr: 0.02
    weight_decay: 0.0
    schedule: constant
    warmup_steps: 0
    plateau_patience: 3
    plateau_factor: 0.3
    weight_averaging: 0.0
    augmentation: flip
    augment_p: 0.5
    precision: auto
    backbone: resnet18.tv_in1k
    pretrained: true
    sample: exam
    sections: 1
    pooling: logit_max
    flip_average: false
    head: linear
    head_lr_factor: 1.0
    depth: B1-B5
    frozen_share: 0.0
    join: none
    unet_depth: 2
    unet_width: 2
    loss: dice
    boundary: false
    activation: softmax
    hidden_activation: relu
  weights: {}
  per_plane: {}
  vary: {}
  trials: null
  base: null
  roi:
    labels: null
    size: null
    segmenter: null
  objective: dice
  compare: true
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
    test_split: true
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
