"""Graded tasks: their targets, calls and metrics."""
