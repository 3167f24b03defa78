"""Training curves, as a CSV file and for TensorBoard."""

import csv
import io
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from panocap.io.files import write_text
from panocap.io.formats import Json

_AXES = ("epoch", "step", "time")


def write_history(rows: list[Json], table: Path, curves: Path) -> None:
    """Both are written from all rows, so a resumed run has no gaps and no doubled epochs."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[-1]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(table, text.getvalue())

    events = io.BytesIO()
    records = RecordWriter(events)
    records.write(Event(file_version="brain.Event:2").SerializeToString())
    for row in rows:
        values = [Summary.Value(tag=tag, simple_value=row[tag]) for tag in row if tag not in _AXES]
        event = Event(wall_time=row["time"], step=row["epoch"], summary=Summary(value=values))
        records.write(event.SerializeToString())
    # In place, not by renaming: a running TensorBoard keeps the file open.
    curves.mkdir(parents=True, exist_ok=True)
    (curves / "events.out.tfevents.panocap").write_bytes(events.getvalue())
