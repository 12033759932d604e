"""Binary tasks: their targets, calls and metrics."""
