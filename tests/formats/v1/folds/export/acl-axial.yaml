# One network, exported by kneetune; schema.json describes it. For research: not a medical device.
format: kneetune-model
version: 1
demo: false
cell:
  tasks: [acl]
  planes: [axial]
trial:
  image_size: 16
  slices: null
  slice_ranges: null
  centre_slices: null
  pad_slices: false
  centre_crop: 1.0
  crop_mm: null
  network: classifier
  slice_input: single
  batch_size: 8
  epochs: 2
  optimizer: adam
  lr: 0.003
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
  folds: 2
  repeats: 1
  seed: 0
  mask_axes: null
  mask_values: null
  roi:
    labels: null
    size: null
    segmenter: null
weights:
  file: acl-axial.safetensors
  sha256: '8f5e3d7d5e60f839c980a043d29ec6cc021f99cc2ae3d7e552ee2c214cf68c83'
  members: 2
preprocessing:
  orientation: 'files with geometry: LPS (axial), LIP (coronal), PIL (sagittal); others as stored'
  side: 'files with geometry: a right knee is mirrored to look like a left one'
  crop: to the central trial.centre_slices slices, trial.centre_crop of each side, and trial.crop_mm
  window: each stack's percentiles, from an even sample of its voxels, to 0-255, rounded
  percentiles: [0.1, 99.9]
  slices: if trial.slices is set, means of the overlapped slices, weighted by overlap
  resize: to trial.image_size, keeping physical proportions, centred on black; area or bilinear
  normalise: one channel of (value / 255 - mean) / deviation
  mean: 0.449
  deviation: 0.226
trained_on:
  axial:
    slices: [2, 2]
    size: [16, 16]
    pixel_mm: null
    slice_mm: null
    orientations: null
    needs_side: false
provenance:
  space: augmentation
  trial: '170c505009'
  best_epoch: 2
  epochs_run: 2
  threads: 1
  device: cpu, bfloat16
  data_fingerprint: '55a978cb416c3028'
  split_by: patient
  versions:
    python: '3.11.7'
    kneetune: '0.3.0'
    ray: '2.61.0'
    optuna: '5.1.0'
    torch: '2.14.1'
    timm: '1.0.32'
    albumentations: '2.0.8'
    numpy: '2.4.6'
scores:
  acl:
    threshold: 0.4717772430871513
    tuning:
      exams: 32
      positives: 16
      auc: 0.589844
      accuracy: 0.59375
      sensitivity: 0.9375
      specificity: 0.25
      precision: 0.555556
      f1: 0.697674
      mcc: 0.258199
      kappa: 0.1875
      kappa_50: 0.0
      kappa_60: 0.0
      kappa_70: 0.0
      kappa_80: 0.0
      kappa_90: 0.0
      brier: 0.250366
      log_loss: 0.693881
      ece: 0.017779
      intervals:
        auc: [0.396415, 0.758975]
        accuracy: [0.437069, 0.73342]
        sensitivity: [0.654439, 0.991653]
        specificity: [0.099135, 0.502413]
        precision: [0.392318, 0.707623]
        f1: [0.543403, 0.817343]
        mcc: [-0.046493, 0.518936]
        kappa: [-0.054216, 0.408457]
        kappa_50: [-0.290236, 0.290236]
        kappa_60: [0.0, 0.0]
        kappa_70: [0.0, 0.0]
        kappa_80: [0.0, 0.0]
        kappa_90: [0.0, 0.0]
        brier: [0.244247, 0.256587]
        log_loss: [0.681638, 0.706343]
        ece: [6.9e-05, 0.825081]
    corrected: null
    test:
      exams: 8
      positives: 4
      auc: 1.0
      accuracy: 0.5
      sensitivity: 1.0
      specificity: 0.0
      precision: 0.5
      f1: 0.666667
      mcc: 0.0
      kappa: 0.0
      kappa_50: 0.0
      kappa_60: 0.0
      kappa_70: 0.0
      kappa_80: 0.0
      kappa_90: 0.0
      brier: 0.249963
      log_loss: 0.693072
      ece: 0.010353
      intervals:
        auc: [0.397635, 1.0]
        accuracy: [0.215085, 0.784915]
        sensitivity: [0.397635, 1.0]
        specificity: [0.0, 0.602365]
        precision: [0.215085, 0.784915]
        f1: [0.339392, 0.88618]
        mcc: [0.0, 0.0]
        kappa: [0.0, 0.0]
        kappa_50: [0.0, 0.0]
        kappa_60: [0.0, 0.0]
        kappa_70: [0.0, 0.0]
        kappa_80: [0.0, 0.0]
        kappa_90: [0.0, 0.0]
        brier: [0.243335, 0.25671]
        log_loss: [0.679823, 0.70658]
        ece: [0.0, 1.0]
