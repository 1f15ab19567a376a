"""Reading a config again, such that a mistake in one included file holds back only that file's models."""

from collections.abc import Callable
from pathlib import Path

from monitor.common.errors import InputError
from monitor.config.load import ConfigFiles
from monitor.config.model import ModelSettings
from monitor.config.schema import Config

Models = dict[str, ModelSettings]


class LoadedConfig:
    """A config, with the file that each of its models came from."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        files = ConfigFiles.read(self._path)
        self.by_file = {source: files.models_in(source) for source in files.sources}
        self.config = files.combine(self.by_file)

    def read_again(self, check: Callable[[Config], None]) -> tuple[Config, dict[Path, Models], list[str]]:
        """The new config, its models by file, and the problem of each included file that is refused.

        `check` raises `InputError` for a config that cannot run. So does this, for a fault of the main file.
        """
        files = ConfigFiles.read(self._path)
        wanted: dict[Path, Models] = {self._path: files.models_in(self._path)}
        problems = []
        for source in files.sources[1:]:
            try:
                wanted[source] = files.models_in(source)
            except InputError as error:
                problems.append(str(error))

        def with_changes_of(sources: list[Path]) -> tuple[Config, dict[Path, Models]]:
            # A model may have moved out of a file that can no longer be read.
            moved = {name for source in sources for name in wanted[source]}
            by_file = {}
            for source in files.sources:
                before, now = self.by_file.get(source, {}), wanted.get(source, {})
                kept = {name: each for name, each in before.items() if name in now or name not in moved}
                by_file[source] = now if source in sources else kept
            check(config := files.combine(by_file))
            return config, by_file

        try:
            return *with_changes_of(list(wanted)), problems
        except InputError:
            accepted = [self._path]
        with_changes_of(accepted)
        for source in list(wanted)[1:]:
            try:
                with_changes_of([*accepted, source])
                accepted.append(source)
            except InputError as error:
                problems.append(f"{source}: {error}")
        return *with_changes_of(accepted), problems
