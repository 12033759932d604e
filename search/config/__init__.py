"""Keys, space files and `key=value` overrides. All of it is light to import, so that errors come at once."""
