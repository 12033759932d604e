"""How each kind of task is trained and scored. The rest of `trainables` asks a kind, and never tests which it has."""
