"""From a config to what will be trained: the data, the trials, their inputs and their cost."""
