"""The order of trials, and when they pause and stop. These are decisions alone, free of Ray."""
