"""The run folder: the one record of a search."""
