# A logistic regression per task, exported by kneetune; schema.json describes it. For research: not a medical device.
format: kneetune-ensemble
version: 1
demo: false
notes: ['Tuning scores are optimistic: the same exams chose the epochs, the trials and the ensemble.', 'The data
    names no patients, so the split is by exam: scores are too high if a patient has several.']
tasks:
  acl:
    scale: logit
    intercept: -1.6223629062241418
    inputs:
    - model: acl-axial.yaml
      weight: 12.615373681073779
    scores:
      threshold: 0.4304211159588983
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
        kappa_50: 0.25
        kappa_60: -0.25
        kappa_70: 0.0
        kappa_80: 0.0
        kappa_90: 0.0
        brier: 0.23795
        log_loss: 0.668874
        ece: 0.245179
        intervals:
          auc: [0.216609, 0.945959]
          accuracy: [0.384584, 0.935073]
          sensitivity: [0.397635, 1.0]
          specificity: [0.105639, 0.894361]
          precision: [0.262107, 0.91844]
          f1: [0.373238, 0.964117]
          mcc: [-0.107612, 0.890635]
          kappa: [-0.185785, 0.858228]
          kappa_50: [-0.418392, 0.742741]
          kappa_60: [-0.578735, 0.148623]
          kappa_70: [0.0, 0.0]
          kappa_80: [0.0, 0.0]
          kappa_90: [0.0, 0.0]
          brier: [0.190788, 0.292555]
          log_loss: [0.57304, 0.780735]
          ece: [0.095146, 0.500845]
      corrected:
        exams: 8
        positives: 4
        auc: 0.473102
        accuracy: 0.461869
        sensitivity: 0.733471
        specificity: 0.21832
        precision: 0.411938
        f1: 0.507241
        mcc: -0.048013
        kappa: -0.055554
        kappa_50: -0.041724
        kappa_60: -0.074098
        kappa_70: -0.07503
        kappa_80: -0.100038
        kappa_90: -0.042157
        brier: 0.347906
        log_loss: 1.012341
        ece: 0.419623
        intervals:
          auc: [0.0, 1.0]
          accuracy: [0.0, 0.75]
          sensitivity: [0.0, 1.0]
          specificity: [0.0, 1.0]
          precision: [0.0, 1.0]
          f1: [0.0, 0.857143]
          mcc: [-1.0, 0.5]
          kappa: [-1.0, 0.4]
          kappa_50: [-1.0, 1.0]
          kappa_60: [-1.0, 0.5]
          kappa_70: [-1.0, 1.0]
          kappa_80: [-1.0, 0.4]
          kappa_90: [-0.5, 0.4]
          brier: [0.197202, 0.592901]
          log_loss: [0.583652, 2.110975]
          ece: [0.039433, 0.715527]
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
        kappa_50: -0.166667
        kappa_60: -0.166667
        kappa_70: 0.0
        kappa_80: 0.0
        kappa_90: 0.0
        brier: 0.259024
        log_loss: 0.711386
        ece: 0.193421
        intervals:
          auc: [0.177249, 0.787955]
          accuracy: [0.245019, 0.754981]
          sensitivity: [0.328001, 0.98085]
          specificity: [0.022334, 0.636491]
          precision: [0.224262, 0.775738]
          f1: [0.323061, 0.853384]
          mcc: [-0.508067, 0.508067]
          kappa: [-0.396057, 0.396057]
          kappa_50: [-0.567612, 0.298179]
          kappa_60: [-0.427953, 0.12033]
          kappa_70: [0.0, 0.0]
          kappa_80: [0.0, 0.0]
          kappa_90: [0.0, 0.0]
          brier: [0.224442, 0.296895]
          log_loss: [0.641339, 0.789084]
          ece: [0.063638, 0.458329]
