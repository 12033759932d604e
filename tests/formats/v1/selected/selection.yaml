# Selected from:
version: 1
runs: [/data/knees/folds]
