"""What a search on a cluster's head tells the command that submitted it, besides its text."""

import json
import os
from typing import Any

SUBMITTED = "KNEETUNE_SUBMITTED"  # set for a job; it names the user's space file, if one came with it
PREFIX = "kneetune-event "


def emit(event: str, **fields: Any) -> None:
    """Print one event as a line of JSON, if this process is a submitted job."""
    if SUBMITTED in os.environ:
        print(PREFIX + json.dumps({"event": event, **fields}), flush=True)
