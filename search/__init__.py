"""Which models get trained, and which win."""
