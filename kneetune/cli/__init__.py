"""One module per command. Each is imported only once its arguments are valid."""
