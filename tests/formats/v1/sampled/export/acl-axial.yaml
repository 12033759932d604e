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
  lr: 0.00179
  weight_decay: 0.1
  schedule: plateau
  warmup_steps: 0
  plateau_patience: 3
  plateau_factor: 0.3
  weight_averaging: 0.0
  augmentation: full
  augment_p: 0.65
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
  sha256: '52dd9c0297d6bcdc2e7ad81e5b7fa4ffce3e7165023b6b8e4671520cc241f1c4'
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
  space: augmentation
  trial: '3f6ae3a0e6'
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
    threshold: 0.5042407289482927
    tuning:
      exams: 6
      positives: 3
      auc: 1.0
      accuracy: 1.0
      sensitivity: 1.0
      specificity: 1.0
      precision: 1.0
      f1: 1.0
      mcc: 1.0
      kappa: 1.0
      kappa_50: 0.0
      kappa_60: 0.0
      kappa_70: 0.0
      kappa_80: 0.0
      kappa_90: 0.0
      brier: 0.249639
      log_loss: 0.692426
      ece: 0.00419
      intervals:
        auc: [0.292402, 1.0]
        accuracy: [0.292402, 1.0]
        sensitivity: [0.292402, 1.0]
        specificity: [0.292402, 1.0]
        precision: [0.292402, 1.0]
        f1: [0.292402, 1.0]
        mcc: [-0.415196, 1.0]
        kappa: [-0.415196, 1.0]
        kappa_50: [0.0, 0.0]
        kappa_60: [0.0, 0.0]
        kappa_70: [0.0, 0.0]
        kappa_80: [0.0, 0.0]
        kappa_90: [0.0, 0.0]
        brier: [0.246751, 0.25255]
        log_loss: [0.686651, 0.698249]
        ece: [0.0, 1.0]
    corrected: null
    test:
      exams: 8
      positives: 4
      auc: 0.875
      accuracy: 0.75
      sensitivity: 0.75
      specificity: 0.75
      precision: 0.75
      f1: 0.75
      mcc: 0.5
      kappa: 0.5
      kappa_50: 0.0
      kappa_60: 0.0
      kappa_70: 0.0
      kappa_80: 0.0
      kappa_90: 0.0
      brier: 0.24976
      log_loss: 0.692667
      ece: 0.004332
      intervals:
        auc: [0.264453, 0.992716]
        accuracy: [0.356566, 0.941998]
        sensitivity: [0.209817, 0.971342]
        specificity: [0.21046, 0.971234]
        precision: [0.198811, 0.973168]
        f1: [0.268231, 0.960866]
        mcc: [-0.315331, 0.890651]
        kappa: [-0.297651, 0.886546]
        kappa_50: [0.0, 0.0]
        kappa_60: [0.0, 0.0]
        kappa_70: [0.0, 0.0]
        kappa_80: [0.0, 0.0]
        kappa_90: [0.0, 0.0]
        brier: [0.246964, 0.252577]
        log_loss: [0.687077, 0.698303]
        ece: [0.0, 1.0]
