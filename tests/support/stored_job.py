"""A job of today's format stopped mid-stream: its checkpoint, its unread messages, and its daemon's state.

`python -m tests.support.stored_job` writes it. The test reads nothing but the archive.
"""

import json
import tarfile
import tempfile
from pathlib import Path

from detectors import codec
from monitor.kafka.interface import Outgoing
from monitor.spark.checkpoint import FORMAT
from tests.support.staged import Folder, Staged
from tests.support.stored_state import FOLDER
from tests.support.task_streams import task_stream, write_task_reference

Saved = tuple[dict[str, bytes], dict[tuple[bytes, int], list[tuple[int, bytes]]], list[Outgoing], int]
_KINDS = ("drift", "performance", "change", "segment_performance", "serving")


def carry_on(folder):
    """Open the job and the daemon in a folder, feed them the rest, and describe what they give."""
    settings, *rest = json.loads((folder / "rest.json").read_text())
    staged = Staged(folder, **settings)
    files, staged.state, staged.sent, staged.number = codec.decode((folder / "job").read_bytes(), Saved)
    staged.files = Folder(files)
    daemon = staged.restart().batch(*rest).read()
    counts = daemon.snapshot().counts
    daemon.close()
    return {
        "counts": {
            name: getattr(counts, name) for name in ("predictions", "matched", "duplicates", "orphaned")
        },
        "results": {each["id"]: each for each in daemon.results if each["kind"] in _KINDS},
    }


def write():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = write_task_reference(folder, "binary") | {"reference": "reference.jsonl", "serving": True}
        sides = [[each for each in side if isinstance(each, dict)] for side in task_stream("binary", 40, 8)]
        staged = Staged(folder, **settings)
        staged.batch(*(side[:120] for side in sides)).read().commit()
        staged.daemon.close()
        staged.batch(*(side[120:200] for side in sides))
        saved = dict(staged.files), staged.state, staged.sent[staged.delivered :], staged.number
        (folder / "job").write_bytes(codec.encode(saved))
        (folder / "rest.json").write_text(json.dumps([settings, *(side[200:] for side in sides)]))
        with tarfile.open(FOLDER / f"spark-{FORMAT}.tar.xz", "x:xz") as tar:
            # RocksDB's own log holds this machine's paths.
            tar.add(folder, ".", filter=lambda member: None if "/LOG" in member.name else member)
            (folder / "expected.json").write_text(json.dumps(carry_on(folder)))
            tar.add(folder / "expected.json", "expected.json")


if __name__ == "__main__":
    write()
