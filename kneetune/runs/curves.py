"""`tensorboard/`: each trial's curves, as a view of its record."""

import re
from collections.abc import Iterable

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from kneetune.runs.folder import RunFolder
from kneetune.runs.record import Record

MAX_NAME_BYTES = 220


class Curves:
    """A trial's file is written afresh at each start, and added to from then on."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.written: dict[str, int] = {}

    def update(self, records: Iterable[Record]) -> None:
        for record in records:
            if len(record.epochs) > self.written.get(record.key, 0):
                self._write(record)

    def _write(self, record: Record) -> None:
        """A longer file starts with the same bytes, so TensorBoard reads on from where it was."""
        name = re.sub(r"[^\w=+.-]+", " ", record.name(self.folder.description.varied)).lstrip(". ")
        name = name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
        folder = self.folder.path / "tensorboard" / f"{name} ({record.key})"
        folder.mkdir(parents=True, exist_ok=True)
        writer, seconds = RecordWriter(str(folder / "events.out.tfevents.0")), 0.0
        writer.write(Event(file_version="brain.Event:2").SerializeToString())
        for epoch in record.epochs:
            seconds += epoch.seconds
            figures = {record.objective: epoch.score} | epoch.model_dump(include=set(epoch.MEANS), exclude_none=True)
            summary = Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in figures.items()])
            writer.write(Event(wall_time=seconds, step=epoch.epoch, summary=summary).SerializeToString())
        writer.close()
        self.written[record.key] = len(record.epochs)
