"""Keys, space files and `key=value` overrides. Light to import, so that errors come at once."""
