# How the networks are joined, exported by kneetune; schema.json describes it. For research: not a medical device.
format: kneetune-ensemble
version: 1
demo: false
notes: ['Tuning scores are optimistic: the same exams chose the epochs, the trials and the ensemble.']
tasks:
  acl:
    scale: logit
    intercept: -13.081688815134232
    inputs:
    - model: acl-axial.yaml
      weight: 778.9825498323999
    scores:
      threshold: 0.5289444684532584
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
        kappa_50: 1.0
        kappa_60: 1.0
        kappa_70: 1.0
        kappa_80: 0.333333
        kappa_90: 0.0
        brier: 0.06374
        log_loss: 0.282166
        ece: 0.242593
        intervals:
          auc: [0.292402, 1.0]
          accuracy: [0.292402, 1.0]
          sensitivity: [0.292402, 1.0]
          specificity: [0.292402, 1.0]
          precision: [0.292402, 1.0]
          f1: [0.292402, 1.0]
          mcc: [-0.415196, 1.0]
          kappa: [-0.415196, 1.0]
          kappa_50: [-0.415196, 1.0]
          kappa_60: [-0.415196, 1.0]
          kappa_70: [-0.415196, 1.0]
          kappa_80: [-0.262762, 0.745266]
          kappa_90: [0.0, 0.0]
          brier: [0.040779, 0.098304]
          log_loss: [0.21571, 0.369095]
          ece: [0.190279, 0.303891]
      corrected:
        exams: 6
        positives: 3
        auc: 1.0
        accuracy: 0.753086
        sensitivity: 1.0
        specificity: 0.499025
        precision: 0.736517
        f1: 0.823327
        mcc: 0.501136
        kappa: 0.490448
        kappa_50: 0.875049
        kappa_60: 0.75731
        kappa_70: 0.569006
        kappa_80: 0.436842
        kappa_90: 0.162183
        brier: 0.094106
        log_loss: 0.33725
        ece: 0.270008
        intervals:
          auc: [0.292402, 1.0]
          accuracy: [0.333333, 1.0]
          sensitivity: [0.292402, 1.0]
          specificity: [0.0, 1.0]
          precision: [0.333333, 1.0]
          f1: [0.5, 1.0]
          mcc: [0.0, 1.0]
          kappa: [0.0, 1.0]
          kappa_50: [0.0, 1.0]
          kappa_60: [0.0, 1.0]
          kappa_70: [0.0, 1.0]
          kappa_80: [0.0, 1.0]
          kappa_90: [0.0, 1.0]
          brier: [0.00448, 0.230975]
          log_loss: [0.064165, 0.632908]
          ece: [0.061793, 0.431462]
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
        kappa_50: 0.5
        kappa_60: 0.75
        kappa_70: 0.75
        kappa_80: 0.75
        kappa_90: 0.0
        brier: 0.140949
        log_loss: 0.442507
        ece: 0.209326
        intervals:
          auc: [0.264453, 0.992716]
          accuracy: [0.356566, 0.941998]
          sensitivity: [0.209817, 0.971342]
          specificity: [0.21046, 0.971234]
          precision: [0.198811, 0.973168]
          f1: [0.268231, 0.960866]
          mcc: [-0.315331, 0.890651]
          kappa: [-0.297651, 0.886546]
          kappa_50: [-0.297651, 0.886546]
          kappa_60: [-0.168563, 0.971375]
          kappa_70: [-0.168563, 0.971375]
          kappa_80: [-0.168563, 0.971375]
          kappa_90: [0.0, 0.0]
          brier: [0.071846, 0.258036]
          log_loss: [0.279651, 0.700202]
          ece: [0.100187, 0.386314]
