"""AutoGluon's MultiModalPredictor on radiographs. It runs in an environment of its own, without kneetune.

python benchmarks/baselines/automl.py EXAMS.csv HOLDOUT.csv SECONDS SEED OUT

It has its defaults but for two. Its network is the strongest of kneetune's portfolio, and it has the images at their
own size, where it would enlarge them to 224 px and so train a third as many epochs.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from autogluon.multimodal import MultiModalPredictor

SETTINGS = {"model.timm_image.checkpoint_name": "convnext_tiny.fb_in22k_ft_in1k", "model.timm_image.image_size": 128}


def read(file, split=None):
    table = pd.read_csv(file)
    table = table[table["split"] == split] if split else table
    return pd.DataFrame({"image": [str(file.parent / name) for name in table["coronal"]], "oa": table["oa"].to_numpy()})


def main(data, holdout, seconds, seed, out):
    started = time.monotonic()
    predictor = MultiModalPredictor(label="oa", eval_metric="roc_auc", path=str(out / "model"))
    train, tuning = read(data, "train"), read(data, "tuning")
    predictor.fit(train, tuning_data=tuning, time_limit=seconds, seed=seed, hyperparameters=SETTINGS)
    result = {"seconds": time.monotonic() - started}
    result["score"] = predictor.evaluate(read(holdout))["roc_auc"]
    (out / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]), Path(sys.argv[5]).absolute())
