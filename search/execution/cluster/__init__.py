"""This package finds the Ray that a search runs on, and starts it, joins it or submits to it."""
