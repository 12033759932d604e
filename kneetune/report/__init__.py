"""Views of a run, for the terminal and as a page."""
