"""`python search/run.py key=value ...` is `kneetune search key=value ...`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from kneetune.cli.main import main

    sys.exit(main(["search", *sys.argv[1:]]))
