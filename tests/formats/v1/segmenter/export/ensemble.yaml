# How the networks are joined, exported by kneetune; schema.json describes it. For research: not a medical device.
format: kneetune-ensemble
version: 1
demo: false
notes: ['Tuning scores are optimistic: the same exams chose the epochs, the trials and the ensemble.', 'The data
    names no patients, so the split is by exam: scores are too high if a patient has several.']
tasks:
  mask:
    inputs:
    - model: mask-axial.yaml
      weight: 1.0
    scores:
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
      corrected:
        dice: 0.086422
        assd: null
        hd95: null
        exams: 2
        labels: {}
        intervals:
          dice: [0.074675, 0.1]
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
