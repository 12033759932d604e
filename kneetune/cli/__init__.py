"""The command line. Each command has a module, which is imported only once its arguments are valid."""
