"""How a model's files are spelled, where that cannot be told from the files."""

from monitor.config.types import Settings


class FileSettings(Settings):
    pass
