# One network, exported by kneetune; schema.json describes it. For research: not a medical device.
format: kneetune-model
version: 1
demo: false
cell:
  tasks: [acl]
  planes: [axial]
trial:
  image_size: 22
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
weights:
  file: acl-axial.safetensors
  sha256: '630d42bc8472ef81f7333c0c0537f41832002371626392459196a95c733931ce'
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
    slices: [2, 4]
    size: [24, 24]
    pixel_mm: null
    slice_mm: null
    orientations: null
provenance:
  space: augmentation
  trial: '249de33f8e'
  best_epoch: 2
  epochs_run: 12
  threads: 1
  device: cpu, float32
  data_fingerprint: ff7b81e832a73dd5
  split_by: exam
  versions:
    python: '3.11.7'
    kneetune: '0.1.0'
    ray: '2.61.0'
    torch: '2.14.1'
    timm: '1.0.32'
    albumentations: '2.0.8'
    numpy: '2.4.6'
scores:
  acl:
    threshold: 0.5265740124535301
    tuning:
      exams: 8
      positives: 4
      auc: 0.6875
      accuracy: 0.75
      sensitivity: 1.0
      specificity: 0.5
      precision: 0.666667
      f1: 0.8
      mcc: 0.57735
      kappa: 0.5
      kappa_50: 0.0
      kappa_60: 0.0
      kappa_70: 0.0
      kappa_80: 0.0
      kappa_90: 0.0
      brier: 0.249626
      log_loss: 0.692398
      ece: 0.032086
      intervals:
        auc: [0.216609, 0.945959]
        accuracy: [0.384584, 0.935073]
        sensitivity: [0.397635, 1.0]
        specificity: [0.105639, 0.894361]
        precision: [0.262107, 0.91844]
        f1: [0.373238, 0.964117]
        mcc: [-0.107612, 0.890635]
        kappa: [-0.185785, 0.858228]
        kappa_50: [0.0, 0.0]
        kappa_60: [0.0, 0.0]
        kappa_70: [0.0, 0.0]
        kappa_80: [0.0, 0.0]
        kappa_90: [0.0, 0.0]
        brier: [0.228232, 0.272318]
        log_loss: [0.649608, 0.738007]
        ece: [4.4e-05, 0.961191]
    corrected: null
    test:
      exams: 12
      positives: 6
      auc: 0.472222
      accuracy: 0.5
      sensitivity: 0.833333
      specificity: 0.166667
      precision: 0.5
      f1: 0.625
      mcc: 0.0
      kappa: 0.0
      kappa_50: 0.0
      kappa_60: 0.0
      kappa_70: 0.0
      kappa_80: 0.0
      kappa_90: 0.0
      brier: 0.251303
      log_loss: 0.695764
      ece: 0.030193
      intervals:
        auc: [0.177249, 0.787955]
        accuracy: [0.245019, 0.754981]
        sensitivity: [0.328001, 0.98085]
        specificity: [0.022334, 0.636491]
        precision: [0.224262, 0.775738]
        f1: [0.323061, 0.853384]
        mcc: [-0.508067, 0.508067]
        kappa: [-0.396057, 0.396057]
        kappa_50: [0.0, 0.0]
        kappa_60: [0.0, 0.0]
        kappa_70: [0.0, 0.0]
        kappa_80: [0.0, 0.0]
        kappa_90: [0.0, 0.0]
        brier: [0.234388, 0.26901]
        log_loss: [0.661938, 0.731319]
        ece: [9.6e-05, 0.910276]
