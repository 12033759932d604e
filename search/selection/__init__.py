"""Winners, ensembles and their uncertainty: pure functions of saved predictions."""
