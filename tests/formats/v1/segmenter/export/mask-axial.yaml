# One network, exported by kneetune; schema.json describes it. For research: not a medical device.
format: kneetune-model
version: 1
demo: false
cell:
  tasks: [mask]
  planes: [axial]
trial:
  image_size: 16
  field_mm: 96.0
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
  unet_depth: 2
  unet_width: 2
  loss: dice
  boundary: false
  activation: softmax
  hidden_activation: relu
labels:
  femur: 1
  femoral_cartilage: 2
  tibia: 3
  tibial_cartilage: 4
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
weights:
  file: mask-axial.safetensors
  sha256: dc2d7e92ba380228f6a8372f233adf43e9364b9d3e2fa315f4a7a3d6e22a7396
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
    slices: [16, 16]
    size: [16, 16]
    pixel_mm: [9.6, 9.6]
    slice_mm: [6.0, 6.0]
    orientations: [axial]
    needs_side: false
provenance:
  space: segmentation
  trial: fed4dc1f56
  best_epoch: 2
  epochs_run: 2
  threads: 1
  device: cpu, bfloat16
  data_fingerprint: f7defed970ec3602
  split_by: exam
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
  mask:
    threshold: null
    tuning:
      dice: 0.087338
      assd: 112.701556
      hd95: 116.545504
      exams: 2
      labels:
        femur:
          dice: 0.0
          assd: 147.477999
          hd95: 147.477999
        femoral_cartilage:
          dice: 0.0
          assd: 147.477999
          hd95: 147.477999
        tibia:
          dice: 0.0
          assd: 147.477999
          hd95: 147.477999
        tibial_cartilage:
          dice: 0.349351
          assd: 8.372226
          hd95: 23.74802
      intervals:
        dice: [0.074675, 0.1]
        assd: [112.508002, 112.89511]
        hd95: [116.525424, 116.565584]
    corrected: null
    test:
      dice: 0.070816
      assd: 113.210091
      hd95: 116.690444
      exams: 2
      labels:
        femur:
          dice: 0.0
          assd: 147.477999
          hd95: 147.477999
        femoral_cartilage:
          dice: 0.0
          assd: 147.477999
          hd95: 147.477999
        tibia:
          dice: 0.0
          assd: 147.477999
          hd95: 147.477999
        tibial_cartilage:
          dice: 0.283265
          assd: 10.406365
          hd95: 24.32778
      intervals:
        dice: [0.06, 0.081633]
        assd: [112.971158, 113.449024]
        hd95: [116.587731, 116.793158]
