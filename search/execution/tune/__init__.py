"""The Ray Tune experiment that trains the legs of trials."""
