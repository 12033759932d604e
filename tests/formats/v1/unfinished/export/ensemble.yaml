# How the networks are joined, exported by kneetune; schema.json describes it. For research: not a medical device.
format: kneetune-ensemble
version: 1
demo: false
notes: ['Tuning scores are optimistic: the same exams chose the epochs, the trials and the ensemble.']
tasks:
  acl:
    scale: logit
    intercept: -37.37545175169158
    inputs:
    - model: acl-axial.yaml
      weight: 1461.2443630440075
    scores:
      threshold: 0.42973204902462103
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
        kappa_50: 0.666667
        kappa_60: 0.666667
        kappa_70: 0.333333
        kappa_80: 0.333333
        kappa_90: 0.0
        brier: 0.134137
        log_loss: 0.4374
        ece: 0.175376
        intervals:
          auc: [0.382549, 0.990412]
          accuracy: [0.351849, 0.978747]
          sensitivity: [0.292402, 1.0]
          specificity: [0.135272, 0.962364]
          precision: [0.233212, 0.967311]
          f1: [0.306785, 0.987856]
          mcc: [-0.249188, 0.965229]
          kappa: [-0.294567, 0.957337]
          kappa_50: [-0.264275, 0.954504]
          kappa_60: [-0.264275, 0.954504]
          kappa_70: [-0.262762, 0.745266]
          kappa_80: [-0.262762, 0.745266]
          kappa_90: [0.0, 0.0]
          brier: [0.075982, 0.225917]
          log_loss: [0.29596, 0.646434]
          ece: [0.074024, 0.361344]
      corrected:
        exams: 6
        positives: 3
        auc: 0.835283
        accuracy: 0.579272
        sensitivity: 0.589669
        specificity: 0.60039
        precision: 0.411956
        f1: 0.452567
        mcc: 0.193677
        kappa: 0.17193
        kappa_50: 0.25731
        kappa_60: 0.074074
        kappa_70: 0.113645
        kappa_80: 0.14152
        kappa_90: 0.133528
        brier: 0.253927
        log_loss: 0.728206
        ece: 0.373762
        intervals:
          auc: [0.0, 1.0]
          accuracy: [0.333333, 1.0]
          sensitivity: [0.0, 1.0]
          specificity: [0.0, 1.0]
          precision: [0.0, 1.0]
          f1: [0.0, 1.0]
          mcc: [0.0, 1.0]
          kappa: [0.0, 1.0]
          kappa_50: [-1.0, 1.0]
          kappa_60: [-1.0, 1.0]
          kappa_70: [-1.0, 1.0]
          kappa_80: [-0.1, 1.0]
          kappa_90: [0.0, 1.0]
          brier: [0.000929, 0.463292]
          log_loss: [0.029538, 1.54579]
          ece: [0.029062, 0.618011]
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
        kappa_60: 0.25
        kappa_70: 0.25
        kappa_80: 0.25
        kappa_90: 0.25
        brier: 0.36976
        log_loss: 1.242071
        ece: 0.440178
        intervals:
          auc: [0.114735, 0.823556]
          accuracy: [0.215085, 0.784915]
          sensitivity: [0.029548, 0.784909]
          specificity: [0.20416, 0.972286]
          precision: [0.132075, 0.867925]
          f1: [0.071408, 0.764763]
          mcc: [-0.345983, 0.345983]
          kappa: [-0.301156, 0.301156]
          kappa_50: [-0.301156, 0.301156]
          kappa_60: [-0.245575, 0.641974]
          kappa_70: [-0.245575, 0.641974]
          kappa_80: [-0.245575, 0.641974]
          kappa_90: [-0.245575, 0.641974]
          brier: [0.14513, 0.6697]
          log_loss: [0.545979, 2.825641]
          ece: [0.198426, 0.714079]
