"""`tensorboard/` holds each trial's curves, as a view of its record."""

import re
from collections.abc import Iterable

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from kneetune.runs import layout
from kneetune.runs.folder import RunFolder
from kneetune.runs.record import Record
from kneetune.trainables.results import Epoch

MAX_NAME_BYTES = 220  # which leaves room for the key, within what file systems allow


class Curves:
    """A trial's file is written at each start, and again whenever the trial has more epochs."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._epochs_written: dict[str, int] = {}  # by key

    def update(self, records: Iterable[Record]) -> None:
        for record in records:
            if len(record.epochs) > self._epochs_written.get(record.key, 0):
                self._write(record)
                self._epochs_written[record.key] = len(record.epochs)

    def _write(self, record: Record) -> None:
        """Write a trial's whole file. It starts with the same bytes as before, so TensorBoard reads on in it."""
        folder = self.folder.path / layout.CURVES / self._folder_name(record)
        folder.mkdir(parents=True, exist_ok=True)
        writer = RecordWriter(str(folder / layout.CURVES_FILE))
        writer.write(Event(file_version="brain.Event:2").SerializeToString())
        tags = {"score": record.objective} | {name: name for name in Epoch.MEANS}
        seconds = 0.0
        for epoch in record.epochs:
            seconds += epoch.seconds
            figures = {tags[name]: value for name, value in epoch.figures().items() if name in tags}
            summary = Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in figures.items()])
            writer.write(Event(wall_time=seconds, step=epoch.epoch, summary=summary).SerializeToString())
        writer.close()

    def _folder_name(self, record: Record) -> str:
        """Return the name that TensorBoard shows for a trial, made safe for a folder."""
        name = record.name(self.folder.description.varied)
        safe = re.sub(r"[^\w=+.-]+", " ", name).lstrip(". ")
        short = safe.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
        return f"{short} ({record.key})"
