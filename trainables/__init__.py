"""How one model is trained. Nothing here imports Ray, Optuna or `kneetune.search`."""

import os

from kneetune.home import redirect_downloads

# The libraries read all of these as they are imported. Without the first two, they would call home.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
redirect_downloads()
