"""Baseline B: the papers' loop under Ray Tune's ASHA, as Ray's PyTorch tutorial has it, with reused actors.

python -m benchmarks.baselines.stock_tune JOB.json OUT

Its loop is the tuned one, with mixed precision. Only Ray's start is kneetune's, since that keeps it on loopback.
"""

import json
import sys
import tempfile
from pathlib import Path

import joblib
import torch

from benchmarks.baselines.tuned import Training
from kneetune.search.execution.cluster.embedded import embedded_ray
from kneetune.search.execution.resources import MAX_GPU_THREADS, Machine

CPUS = min(MAX_GPU_THREADS, joblib.cpu_count()) if torch.cuda.is_available() else 1  # a trial; on a GPU, its loaders


def train(config, job):
    from ray import tune

    training = Training(job, config["augment_p"], loaders=CPUS)
    for _ in range(job["trial"]["epochs"]):
        auc = training.epoch()
        with tempfile.TemporaryDirectory() as folder:
            torch.save((training.model.state_dict(), training.optimizer.state_dict()), Path(folder) / "state.pt")
            tune.report({"auc": auc}, checkpoint=tune.Checkpoint.from_directory(folder))


def search(job, out):
    from ray import tune

    rungs, epochs = job["asha"], job["trial"]["epochs"]
    asha = tune.schedulers.ASHAScheduler(max_t=epochs, grace_period=rungs["first"], reduction_factor=rungs["factor"])
    keep_best = tune.CheckpointConfig(num_to_keep=1, checkpoint_score_attribute="auc")
    resources = {"cpu": CPUS, "gpu": int(torch.cuda.is_available())}
    return tune.Tuner(
        tune.with_resources(tune.with_parameters(train, job=job), resources),
        param_space={name: tune.grid_search(grid) for name, grid in job["vary"].items()},
        tune_config=tune.TuneConfig(metric="auc", mode="max", scheduler=asha, reuse_actors=True),
        run_config=tune.RunConfig(storage_path=str(out), checkpoint_config=keep_best, verbose=0),
    ).fit()


def main(job, out):
    with embedded_ray(Machine.this()):
        results = search(job, out)
    assert not results.errors, results.errors
    checkpoint, _ = max((kept for result in results for kept in result.best_checkpoints), key=lambda k: k[1]["auc"])
    torch.set_num_threads(joblib.cpu_count())
    training = Training(job, 0, loaders=CPUS)
    training.model.load_state_dict(torch.load(Path(checkpoint.path) / "state.pt")[0])
    epochs = sum(result.metrics["training_iteration"] for result in results)
    test = training.predict("test")[0].double().sigmoid().tolist()
    (out / "result.json").write_text(json.dumps({"epochs": epochs, "test": test}))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2]).absolute())
