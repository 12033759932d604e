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
  epochs: 3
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
weights:
  file: acl-axial.safetensors
  sha256: '8d6cc3a930dde951d881869c396ebb52c767626a2a7390c10f362868bc34b195'
  members: 1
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
  space: mine
  trial: '0af9b6e05b'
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
    threshold: 0.5063448997414828
    tuning:
      exams: 6
      positives: 3
      auc: 0.888889
      accuracy: 0.833333
      sensitivity: 1.0
      specificity: 0.666667
      precision: 0.75
      f1: 0.857143
      mcc: 0.707107
      kappa: 0.666667
      kappa_50: 0.0
      kappa_60: 0.0
      kappa_70: 0.0
      kappa_80: 0.0
      kappa_90: 0.0
      brier: 0.249915
      log_loss: 0.692978
      ece: 0.006392
      intervals:
        auc: [0.382549, 0.990412]
        accuracy: [0.351849, 0.978747]
        sensitivity: [0.292402, 1.0]
        specificity: [0.135272, 0.962364]
        precision: [0.233212, 0.967311]
        f1: [0.306785, 0.987856]
        mcc: [-0.249188, 0.965229]
        kappa: [-0.294567, 0.957337]
        kappa_50: [0.0, 0.0]
        kappa_60: [0.0, 0.0]
        kappa_70: [0.0, 0.0]
        kappa_80: [0.0, 0.0]
        kappa_90: [0.0, 0.0]
        brier: [0.245499, 0.254384]
        log_loss: [0.684149, 0.701921]
        ece: [0.0, 1.0]
    corrected: null
    test:
      exams: 8
      positives: 4
      auc: 0.4375
      accuracy: 0.5
      sensitivity: 0.25
      specificity: 0.75
      precision: 0.5
      f1: 0.333333
      mcc: 0.0
      kappa: 0.0
      kappa_50: 0.0
      kappa_60: 0.0
      kappa_70: 0.0
      kappa_80: 0.0
      kappa_90: 0.0
      brier: 0.250018
      log_loss: 0.693184
      ece: 0.006151
      intervals:
        auc: [0.114735, 0.823556]
        accuracy: [0.215085, 0.784915]
        sensitivity: [0.029548, 0.784909]
        specificity: [0.20416, 0.972286]
        precision: [0.132075, 0.867925]
        f1: [0.071408, 0.764763]
        mcc: [-0.345983, 0.345983]
        kappa: [-0.301156, 0.301156]
        kappa_50: [0.0, 0.0]
        kappa_60: [0.0, 0.0]
        kappa_70: [0.0, 0.0]
        kappa_80: [0.0, 0.0]
        kappa_90: [0.0, 0.0]
        brier: [0.246164, 0.253913]
        log_loss: [0.685479, 0.700976]
        ece: [0.0, 1.0]
