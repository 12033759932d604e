# A kneetune run.
version: 1
demo: false
space: augmentation
retrained: false
varied: []
procedure:
  objective: auc
  protocol: holdout
  paper:
    ensemble_split: train
  positive_from: {}
  split:
    tuning: 0.2
    test: 0.2
  folds: 1
  repeats: 1
  seed: 0
data:
  fingerprint: ff7b81e832a73dd5
  planes:
    axial: ccfe2816d85f6169
  geometry:
    axial:
      slices: [2, 4]
      size: [24, 24]
      pixel_mm: null
      slice_mm: null
      orientations: null
  split_by: exam
identity:
  space: augmentation
  data: ff7b81e832a73dd5
  splits: '92ff99e653ed9cf0'
  cells: [acl-axial]
  vary: []
  scheduler: asha
  objective: auc
  protocol: holdout
  paper.ensemble_split: train
  folds: 1
  repeats: 1
  seed: 0
  acl-axial.image_size: 22
  acl-axial.slices: 2
  acl-axial.centre_crop: 0.9
  acl-axial.backbone: test_efficientnet
  acl-axial.pretrained: false
  acl-axial.batch_size: 8
  acl-axial.epochs: 12
  acl-axial.lr: 0.003
  acl-axial.weight_decay: 0.0
config:
  tasks: [acl]
  planes: [axial]
  positive_from: {}
  split:
    tuning: 0.2
    test: 0.2
  folds: 1
  space: augmentation
  data: phantoms
  out: v1
  trial:
    image_size: null
    slices: 2
    centre_slices: null
    centre_crop: 0.9
    crop_mm: null
    backbone: test_efficientnet
    pretrained: false
    pooling: logit_max
    batch_size: 8
    epochs: 12
    optimizer: adam
    lr: 0.003
    weight_decay: 0.0
    schedule: plateau
    warmup_steps: 0
    plateau_patience: 3
    plateau_factor: 0.3
    augment_p: 0.5
    precision: auto
  per_plane: {}
  vary: {}
  objective: auc
  scheduler: asha
  asha:
    first_rung: null
    factor: 3
  resources:
    cpus: 1
    gpus: 0.0
  budget: null
  repeats: 1
  seed: 0
  protocol: holdout
  paper:
    ensemble_split: train
  dry_run: false
versions:
  python: '3.11.7'
  kneetune: '0.1.0'
  ray: '2.61.0'
  torch: '2.14.1'
  timm: '1.0.32'
  albumentations: '2.0.8'
  numpy: '2.4.6'
