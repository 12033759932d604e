"""How one model is trained. Nothing here imports Ray, Optuna or `search`."""

import os

# Both libraries read these on import, and would otherwise call home.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
