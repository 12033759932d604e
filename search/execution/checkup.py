"""A checkup tries each kind of card of one machine, or else its CPU. It needs no Ray, no data and no download.

The work is done in processes of its own, as trials' is. So a card that fails takes nothing else with it.
"""

import gc
import multiprocessing
import secrets
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.synchronize import Barrier
from tempfile import TemporaryDirectory
from threading import BrokenBarrierError

import torch

from kneetune.errors import UserError
from kneetune.runs.checkpoints import Checkpoint, Destination
from kneetune.runs.storage import Storage
from kneetune.search.execution.resources import MAX_GPU_THREADS, Machine
from kneetune.trainables import gpu
from kneetune.trainables.device import Device, configure_process
from kneetune.trainables.probe import Workload
from kneetune.trainables.results import STATE
from kneetune.trainables.settings import Settings
from kneetune.trainables.throughput import Throughput, throughput
from kneetune.trainables.trying import Interruption, compare_with_cpu, small_workloads

MOST_SHARERS = 4  # processes that are timed together
STEP_SECONDS = 600  # a check that takes longer has hung, as a kernel on a faulty card may

_everyone_ready: Barrier  # in each of a checkup's processes


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    is_sound: bool = True


def check_up(timed: Settings, storage: Storage | None) -> dict[str, list[Finding]]:
    """Return the findings on each kind of device, by its name. `timed` is the recipe whose speed is measured."""
    try:
        gpu.require_usable()
    except (UserError, RuntimeError) as error:
        return {"GPU": [Finding("start", _one_line(error), is_sound=False)]}
    kinds = {torch.cuda.get_device_name(card): card for card in reversed(range(torch.cuda.device_count()))}
    return dict(_check_device(card, timed, storage) for card in kinds.values() or [None])


def _check_device(card: int | None, timed: Settings, storage: Storage | None) -> tuple[str, list[Finding]]:
    machine = Machine.this()
    cpus = max(1, machine.cpus // max(1, machine.gpus))  # a card's share of them
    processes = min(MOST_SHARERS, cpus)
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, spawn, _begin, (card, spawn.Barrier(processes))) as pool:
        title = pool.submit(_title)
        workloads = small_workloads()
        outcomes = {_subject(work): pool.submit(_compare, work) for work in workloads}
        outcomes["checkpoint"] = pool.submit(_resume, workloads[0], storage)
        findings = [_finding(pool, subject, outcome) for subject, outcome in outcomes.items()]
        if all(finding.is_sound for finding in findings):  # the speed of a device that computes wrongly is of no use
            findings += _speeds(pool, timed, cpus if card is None else min(cpus, MAX_GPU_THREADS), cpus, processes)
        return (f"card {card}" if title.exception() else title.result()), findings


def _finding(pool: ProcessPoolExecutor, subject: str, outcome: Future[tuple[str, bool]]) -> Finding:
    try:
        return Finding(subject, *_answer(pool, outcome))
    except Exception as error:
        return Finding(subject, _one_line(error), is_sound=False)


def _answer[Answer](pool: ProcessPoolExecutor, outcome: Future[Answer]) -> Answer:
    """Wait for a check. If it hangs, end all the processes, which also fails the checks that are left."""
    if not wait([outcome], STEP_SECONDS).done:
        pool.kill_workers()
        raise UserError(f"it gave no answer in {STEP_SECONDS // 60} minutes")
    return outcome.result()


def _speeds(pool: ProcessPoolExecutor, timed: Settings, threads: int, cpus: int, processes: int) -> list[Finding]:
    """Time one process alone, and then as many together as the cores and the card's memory allow."""
    findings = []
    subject = "speed, alone"
    try:
        alone = _answer(pool, pool.submit(_time, timed, threads, waits=False))
        findings.append(Finding(subject, _speed([alone])))
        sharers = min(processes, int(1 / alone.gpu_share)) if alone.gpu_share else processes
        if sharers > 1:
            subject = f"speed, {sharers} at once"
            threads = min(threads, cpus // sharers)
            shared = [pool.submit(_time, timed, threads, waits=True) for _ in range(sharers)]
            for _ in range(processes - sharers):
                pool.submit(_wait_for_everyone)
            findings.append(Finding(subject, _speed([_answer(pool, outcome) for outcome in shared])))
    except Exception as error:
        findings.append(Finding(subject, _one_line(error), is_sound=False))
    return findings


def _speed(measured: list[Throughput]) -> str:
    text = f"{sum(own.exams_a_second for own in measured):.3g} exams a second"
    if len(measured) > 1:
        text += " in all"
    busy = measured[0].busy
    return text if busy is None else f"{text}; the card was busy {busy:.0%} of the time"


def _subject(work: Workload) -> str:
    return f"{work.training.network.title(work.settings)} under {work.settings.optimizer}"


def _one_line(error: BaseException) -> str:
    cause = " ".join(str(error).split())
    return cause if isinstance(error, UserError) else f"{type(error).__name__}: {cause[:300]}"


# The functions below run in the checkup's processes.


def _begin(card: int | None, everyone_ready: Barrier) -> None:
    global _everyone_ready
    _everyone_ready = everyone_ready
    configure_process(1)
    if card is not None:
        torch.cuda.set_device(card)


def _title() -> str:
    return Device.find().title


def _compare(work: Workload) -> tuple[str, bool]:
    found = compare_with_cpu(work, Device.for_training("auto", gpu=True))
    text = f"loss within {found.loss_gap:.1%}; weights moved {found.distance:.2f} times as far"
    return f"{text}, with a cosine of {found.agreement:.2f}", found.is_sound


def _resume(work: Workload, storage: Storage | None) -> tuple[str, bool]:
    """Write a checkpoint where a trial's would go, and train on from it."""
    training = Interruption(work, Device.find())
    with TemporaryDirectory(prefix="kneetune-") as temporary:
        folder = f".checks/{secrets.token_hex(8)}" if storage else temporary
        try:
            saved = Destination(folder, storage).write(1, training.save)
            checkpoint = Checkpoint(f"{folder}/{saved.name}", storage, saved.checksums, "the storage has changed it")
            with checkpoint.opened([STATE]) as copy:
                is_exact = training.resumes_exactly(copy)
        finally:
            if storage:
                storage.delete(folder)
    outcome = "resumed exactly" if is_exact else "resumed, but to other weights than without the break"
    return f"written to {storage.address_of('') if storage else 'a temporary folder'}, and {outcome}", is_exact


def _time(timed: Settings, threads: int, waits: bool) -> Throughput:
    configure_process(threads)
    try:
        return throughput(timed, Device.find(), _wait_for_everyone if waits else lambda: None)
    except BaseException:
        _everyone_ready.abort()
        raise
    finally:
        gc.collect()  # its graphs hold memory of the card
        torch.cuda.empty_cache()


def _wait_for_everyone() -> None:
    with suppress(BrokenBarrierError):  # another process has failed, and says why itself
        _everyone_ready.wait(STEP_SECONDS)
