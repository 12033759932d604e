"""The folder that other teams receive: its format, its writer and its loader."""
