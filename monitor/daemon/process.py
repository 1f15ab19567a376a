"""The daemon as a process: its lock, signals, probes, commands and reloads."""

import signal
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import structlog

from monitor.common.clock import read_clocks
from monitor.common.errors import InputError
from monitor.common.units import SECOND
from monitor.config.reload import LoadedConfig
from monitor.daemon import commands
from monitor.daemon.calls import EngineCalls
from monitor.daemon.control import Change, CommandFailed, ControlSocket, Question, Reopen, Request
from monitor.daemon.http import serving
from monitor.daemon.session import Session
from monitor.engine.checks import check_runnable
from monitor.engine.engine import VERSION
from monitor.state.directory import StateDirectory
from sinks.snapshot import Snapshot

log = structlog.get_logger()
_STUCK_AFTER = 120 * SECOND
_NEED_A_RESTART = ("state_dir", "listen", "server", "max_series")


class Daemon:
    def __init__(self, config_path: Path) -> None:
        self._loaded = LoadedConfig(config_path)
        self._config = self._loaded.config
        self._snapshot: Snapshot | None = None
        self._calls = EngineCalls()
        self._turned: int | None = None
        self._was_connected = False
        self._is_loading = True
        self._stopping = self._reloading = self._reopening = False

    def run(self) -> None:
        """Returns after SIGTERM or SIGINT, with everything committed."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        directory = StateDirectory(self._config.state_dir)
        with (
            directory.locked(),
            closing(ControlSocket(directory.path)) as control,
            serving(self._config, self._latest, self._calls, self._why_unhealthy, self._why_unready) as url,
        ):
            log.info("starting", version=VERSION, url=url, models=len(self._config.models))
            while not self._stopping:
                self._turned, self._reopening, self._is_loading = None, False, True
                with (
                    closing(directory.open_store()) as store,
                    closing(Session(self._config, store, self._publish, self._calls)) as session,
                ):
                    self._loop(session, control)
        log.info("stopped")

    def _loop(self, session: Session, control: ControlSocket) -> None:
        while not (self._stopping or self._reopening):
            self._turned = read_clocks().uptime
            session.turn()
            self._is_loading = session.is_loading
            self._was_connected |= session.connected
            control.serve(lambda request: self._obey(session, request))
            if self._reloading:
                self._reload(session)
        session.finish()

    def _obey(self, session: Session, request: Request) -> Any:
        if isinstance(request, Reopen):
            log.warning("restoring the state from a backup")
            self._reopening = True
            return None
        if isinstance(request, Question):
            return commands.answer(session.ledger.engine, request, partial(self._serve_others, session))
        if isinstance(request, Change):
            answer = commands.change(session.ledger, request, partial(self._serve_others, session))
            log.info(answer)
            session.commit()
            return answer
        session.commit()
        return commands.read_store(session.ledger.store, request)

    def _serve_others(self, session: Session) -> None:
        if self._stopping:
            raise CommandFailed("the daemon is stopping, so the command may not have been carried out")
        self._turned = read_clocks().uptime
        session.wait_for_models()

    def _reload(self, session: Session) -> None:
        self._reloading = False
        try:
            config, by_file, problems = self._loaded.read_again(check_runnable)
            session.reconfigure(config)
        except InputError as error:
            log.error("the new config is refused; the old one stays", cause=str(error))
            session.config_reload_ok = False
        else:
            if keys := [key for key in _NEED_A_RESTART if getattr(config, key) != getattr(self._config, key)]:
                log.warning("some changes take effect only after a restart", keys=keys)
            for problem in problems:
                log.error("an included file is refused; its models keep their old settings", cause=problem)
            log.info("config reloaded", models=len(config.models))
            self._config, self._loaded.by_file, session.config_reload_ok = config, by_file, not problems
        session.commit()

    def _on_signal(self, number: int, _frame: object) -> None:
        if number == signal.SIGHUP:
            self._reloading = True
        else:
            self._stopping = True

    def _publish(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def _latest(self) -> Snapshot:
        return self._snapshot or Snapshot(
            VERSION, read_clocks().wall / SECOND, starting=tuple(self._config.models)
        )

    def _why_unhealthy(self) -> str | None:
        turned = self._turned
        return "the main loop is stuck" if turned and read_clocks().uptime - turned > _STUCK_AFTER else None

    def _why_unready(self) -> str | None:
        if self._is_loading:
            return "loading the state and references"
        daemon = self._latest().daemon
        if daemon and daemon.paused_topics:
            # The probes need no token, so the cause, which names the registry's URL, is left to the log.
            return f"waiting for the schema registry; paused topics: {len(daemon.paused_topics)}"
        return None if self._was_connected else "waiting for a Kafka broker"
