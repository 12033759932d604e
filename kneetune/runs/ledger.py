"""The ledger writes a search's records while it trains, in a thread of its own, so that the driver waits for no disk.

Its jobs run one at a time, in the order given, and none runs once one has failed. So whenever the process dies,
the run folder and its mirror each hold a state that the search has passed through. Files that no record
needs any more are deleted by further threads, since that can take long, and may as well happen late.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial

import pandas as pd

from kneetune.files import remove
from kneetune.runs import layout
from kneetune.runs.checkpoints import CannotWrite, needed_files, unneeded
from kneetune.runs.folder import RunFolder
from kneetune.runs.record import Record
from kneetune.trainables.results import EpochResult, long_rows

MAX_BACKLOG = 256  # jobs. Beyond that the driver waits, or old checkpoints would pile up
DELETERS = 32  # threads. Each trial has one of them, so that its deletions never meet


class Ledger:
    def __init__(self, folder: RunFolder, records: Iterable[Record]) -> None:
        self.folder = folder
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="ledger")
        self._backlog: deque[Future[None]] = deque()
        self._deleters = [ThreadPoolExecutor(1, thread_name_prefix="deleter") for _ in range(DELETERS)]
        self._deletions: deque[Future[None]] = deque()  # the ledger's thread adds to these
        self._error: Exception | None = None
        # These two belong to the thread: each trial's record as last written, and how many of them need each file.
        self._written = {record.key: record.model_copy() for record in records}
        self._users = Counter(name for record in self._written.values() for name in needed_files(record))
        self._opened = set(self._written)  # the trials that have a record, or a job that gives them one
        self._openings: dict[str, Future[None]] = {}  # those jobs, until they have been waited for

    def open_trial(self, record: Record) -> None:
        """Give a trial its folder and first record, unless it has them."""
        if record.key not in self._opened:
            self._opened.add(record.key)
            self._openings[record.key] = self._submit(partial(self._write, record.model_copy(), None))

    def wait_until_open(self, key: str) -> None:
        """Wait for a trial's first record, which must be in its folder before a worker puts anything there."""
        if key in self._openings:
            self._openings.pop(key).result()
            self.check()

    def save(self, record: Record) -> None:
        """Write a record as it is now, and then delete the checkpoint files that it has given up."""
        self._submit(partial(self._write, record.model_copy(), None))

    def add_epochs(self, record: Record, results: Sequence[EpochResult]) -> None:
        """Save a record whose latest epochs are these results, with their tuning outputs."""
        self._submit(partial(self._add_epochs, record.model_copy(), results))

    def share_epochs(self, record: Record, donor: Record) -> None:
        """Save a record that has taken over another trial's epochs, with a copy of their tuning outputs."""
        self._submit(partial(self._share_epochs, record.model_copy(), donor.model_copy()))

    def check(self) -> None:
        """Raise the error of the job that has failed, if one has."""
        if isinstance(self._error, OSError):
            place = f"{self.folder.path} or {self.folder.mirror.address}" if self.folder.mirror else self.folder.path
            raise CannotWrite.at(place, self._error) from self._error
        if self._error:
            raise self._error

    def flush(self) -> None:
        """Wait until all is written."""
        for jobs in (self._backlog, self._deletions):
            while jobs:
                jobs.popleft().result()
        self.check()

    def _submit(self, job: Callable[[], None]) -> Future[None]:
        self.check()
        return self._enqueue(job, self._thread, self._backlog)

    def _enqueue(self, job: Callable[[], None], thread: Executor, backlog: deque[Future[None]]) -> Future[None]:
        while backlog and (backlog[0].done() or len(backlog) >= MAX_BACKLOG):
            backlog.popleft().result()
        backlog.append(thread.submit(self._run, job))
        return backlog[-1]

    def _run(self, job: Callable[[], None]) -> None:
        if self._error is None:
            try:
                job()
            except Exception as error:
                self._error = error

    def _add_epochs(self, record: Record, results: Sequence[EpochResult]) -> None:
        before = self._written[record.key]
        tables = [self.folder.tuning_outputs(before)] if before.epochs else []
        folds = self.folder.exams["fold"].to_numpy()
        for result in results:
            rows = long_rows(result.rows, folds[result.rows], result.names, result.outputs)
            tables.append(self.folder.output_rows(record.key, result.figures.epoch, rows))
        self._write(record, pd.concat(tables, ignore_index=True))

    def _share_epochs(self, record: Record, donor: Record) -> None:
        self._write(record, self.folder.tuning_outputs(donor).assign(trial=record.key))

    def _write(self, record: Record, tuning_outputs: pd.DataFrame | None) -> None:
        if tuning_outputs is not None:
            self.folder.write_tuning_outputs(record, tuning_outputs)
        self.folder.write_record(record)
        if self.folder.mirror:
            files = layout.trial_files(record.key, with_outputs=tuning_outputs is not None)
            self.folder.mirror.push(self.folder.path, files)
        before = self._written.get(record.key)
        self._written[record.key] = record
        self._users.update(needed_files(record))
        if before:
            self._release(needed_files(before))

    def _release(self, files: set[str]) -> None:
        """Count one user less for these files, and delete those that now have none."""
        self._users.subtract(files)
        still_needed = {name for name in files if self._users[name] > 0}
        for name in unneeded(sorted(files), still_needed):
            _, key, *_ = name.split("/")
            self._enqueue(partial(self._delete, name), self._deleters[hash(key) % DELETERS], self._deletions)

    def _delete(self, name: str) -> None:
        remove(self.folder.path / name)
        if self.folder.mirror:
            self.folder.mirror.delete([name])
