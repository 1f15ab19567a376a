"""The job's own few files, beside Spark's in the checkpoint."""

from typing import Protocol

import msgspec

from detectors import codec
from monitor.common.errors import InputError, ServiceError
from monitor.config.model import ModelSettings
from monitor.spark.clock import Times
from monitor.spark_merge.agreement import differences, shape_of

FORMAT = 1
_MANIFEST = "manifest.json"
_BATCHES_KEPT = 10


class Folder(Protocol):
    """Wherever Spark can keep a checkpoint."""

    def read(self, name: str) -> bytes | None: ...

    def create(self, name: str, data: bytes) -> None:
        """The file appears whole or not at all."""

    def delete(self, name: str) -> None: ...

    def names(self) -> list[str]: ...


class Manifest(msgspec.Struct):
    format: int
    model: str
    shape: dict[str, str]


class JobCheckpoint:
    """Raises `InputError` if it was made for another model, or under settings that change its meaning."""

    def __init__(self, folder: Folder, place: str, name: str, settings: ModelSettings) -> None:
        self._folder, self._place, self._settings = folder, place, settings
        own = Manifest(FORMAT, name, shape_of(settings))
        if (data := folder.read(_MANIFEST)) is None:
            folder.create(_MANIFEST, msgspec.json.encode(own))
            return
        stored = msgspec.json.decode(data, type=Manifest)
        if stored.format > FORMAT:
            raise InputError(f"{place} is of format {stored.format}; this release reads up to {FORMAT}")
        if stored.model != name:
            raise InputError(f"{place} is the checkpoint of the model {stored.model}; each needs its own")
        if keys := differences(stored.shape, own.shape):
            was = ", ".join(f"{key}: {stored.shape.get(key)}" for key in keys)
            raise InputError(
                f"{place} was made with {was}. Change that back, or name a new spark.checkpoint, "
                "which starts the model afresh"
            )

    def before(self, batch: int) -> Times:
        times = self.after(batch - 1) if batch else Times.at_start(self._settings)
        if times is None:
            raise ServiceError(f"{self._place} is damaged: the times of batch {batch - 1} are missing")
        return times

    def after(self, batch: int) -> Times | None:
        data = self._folder.read(str(batch))
        return None if data is None else codec.decode(data, Times)

    def latest(self) -> Times:
        return self.before(
            1 + max((int(name) for name in self._folder.names() if name.isdecimal()), default=-1)
        )

    def save(self, batch: int, times: Times) -> None:
        self._folder.create(str(batch), codec.encode(times))
        self._folder.delete(str(batch - _BATCHES_KEPT))
