"""Segmentation: its targets, losses, metrics and predictions."""
