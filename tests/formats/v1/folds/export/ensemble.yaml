# How the networks are joined, exported by kneetune; schema.json describes it. For research: not a medical device.
format: kneetune-ensemble
version: 1
demo: false
notes: ['Tuning scores are optimistic: the same exams chose the epochs, the trials and the ensemble.']
tasks:
  acl:
    scale: logit
    intercept: 0.003298258697850975
    inputs:
    - model: acl-axial.yaml
      weight: 0.07964397789263448
    scores:
      threshold: 0.4985744041235738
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
        brier: 0.249997
        log_loss: 0.693142
        ece: 0.001417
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
          brier: [0.249568, 0.250427]
          log_loss: [0.692284, 0.694001]
          ece: [0.0, 1.0]
      corrected:
        exams: 32
        positives: 16
        auc: 0.441196
        accuracy: 0.423353
        sensitivity: 0.471549
        specificity: 0.390455
        precision: 0.416464
        f1: 0.40991
        mcc: -0.152922
        kappa: -0.133649
        kappa_50: -0.078931
        kappa_60: -0.05286
        kappa_70: -0.011849
        kappa_80: -0.000631
        kappa_90: 0.0
        brier: 0.285416
        log_loss: 0.768285
        ece: 0.188515
        intervals:
          auc: [0.142857, 0.75]
          accuracy: [0.2, 0.625]
          sensitivity: [0.0, 1.0]
          specificity: [0.0, 1.0]
          precision: [0.0, 0.800833]
          f1: [0.0, 0.714286]
          mcc: [-0.612653, 0.327327]
          kappa: [-0.571429, 0.224138]
          kappa_50: [-0.5, 0.086957]
          kappa_60: [-0.45464, 0.025051]
          kappa_70: [-0.209302, 0.0]
          kappa_80: [-0.036049, 0.036049]
          kappa_90: [0.0, 0.0]
          brier: [0.247494, 0.39122]
          log_loss: [0.688115, 1.020407]
          ece: [0.015368, 0.439425]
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
        kappa_50: 1.0
        kappa_60: 0.0
        kappa_70: 0.0
        kappa_80: 0.0
        kappa_90: 0.0
        brier: 0.249988
        log_loss: 0.693124
        ece: 0.499988
        intervals:
          auc: [0.397635, 1.0]
          accuracy: [0.215085, 0.784915]
          sensitivity: [0.397635, 1.0]
          specificity: [0.0, 0.602365]
          precision: [0.215085, 0.784915]
          f1: [0.339392, 0.88618]
          mcc: [0.0, 0.0]
          kappa: [0.0, 0.0]
          kappa_50: [-0.204729, 1.0]
          kappa_60: [0.0, 0.0]
          kappa_70: [0.0, 0.0]
          kappa_80: [0.0, 0.0]
          kappa_90: [0.0, 0.0]
          brier: [0.249985, 0.249992]
          log_loss: [0.693117, 0.693131]
          ece: [0.499985, 0.499992]
