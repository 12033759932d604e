"""`kneetune doctor`, on this machine or on the cluster that it is a node of."""

from contextlib import ExitStack
from pathlib import Path

from kneetune.errors import UserError
from kneetune.report.console import counted, say
from kneetune.runs.storage import Storage
from kneetune.search.config.commands import Doctor
from kneetune.search.execution.checkup import Finding
from kneetune.search.execution.cluster.places import Joined
from kneetune.search.execution.on_ray import RayWorkers
from kneetune.trainables.models.backbones import check_name
from kneetune.trainables.settings import Settings

AS_IN_JOINT = {"slice_input": "adjacent", "pooling": "attention", "augmentation": "mild", "augment_p": 0.8}


def run(options: Doctor, cluster: Joined | None) -> int:
    timed = _timed_recipe(options)
    address = options.storage or (cluster.storage if cluster else None)
    storage = Storage.at(address) if address else None
    if storage:
        _check_storage(storage)
    with ExitStack() as stack:
        workers = RayWorkers(stack, cluster.address if cluster else None, storage, say)
        workers.check(entries=[])
        say("Small networks train on noise, and are compared with the same training on a CPU in float32.")
        say(f"Then {timed.backbone} is timed, on exams of {options.slices} slices of {options.image_size} px.")
        say("That takes a minute or two, and the findings are shown at the end.")
        machines = workers.check_up(timed)

    failed = 0
    for machine, devices in machines.items():
        for device, findings in devices.items():
            say(f"\n{machine}: {device}")
            if device.startswith("CPU"):
                say("  No GPU was found there, so a CPU is compared with itself.")
            _show(findings)
            failed += sum(not finding.is_sound for finding in findings)
    say(f"\n{counted(failed, 'check')} FAILED. Mend that before a search." if failed else "\nEvery check passed.")
    return int(failed > 0)


def _check_storage(storage: Storage) -> None:
    is_new = storage.shared_folder and not Path(storage.address).exists()
    storage.delete(storage.check())
    if is_new:
        say(f"storage: {storage.address} did not exist, and has been made. Check its spelling, and that it is mounted.")


def _timed_recipe(options: Doctor) -> Settings:
    """Return a recipe that reads and augments an exam as the `joint` space does, one exam a step."""
    backbone = options.backbone.lower()
    try:
        check_name(backbone)
    except UserError as error:
        raise UserError(str(error).removeprefix("trial.")) from error
    given = options.model_dump(include={"image_size", "slices"})
    fixed = {"backbone": backbone, "batch_size": 1, "schedule": "constant"}
    return Settings.model_validate(AS_IN_JOINT | given | fixed)


def _show(findings: list[Finding]) -> None:
    width = max(len(finding.subject) for finding in findings)
    for finding in findings:
        say(f"  {'ok' if finding.is_sound else 'FAILED':8}{finding.subject:{width}}  {finding.text}")
