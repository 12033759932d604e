"""Tasks of classes: their targets, calls and metrics."""
