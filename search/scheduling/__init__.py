"""The order of trials and when they stop. The only code that knows Ray Tune."""
