vary: {augment_p: [0, 0.5]}
