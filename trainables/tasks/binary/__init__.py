"""Binary tasks: their targets, loss, metrics and predictions."""
