"""Posting files' lines to a running daemon, for `tidegauge send`."""

import os
import re
import ssl
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import msgspec
import structlog

from monitor.common.errors import InputError, ServiceError
from monitor.common.values import Side
from monitor.config.schema import Config
from monitor.daemon.posted.receipts import Receipt
from monitor.events.limits import MAX_MESSAGE_BYTES
from sinks.server.access import Access

log = structlog.get_logger()
TOKEN_VARIABLE = "TIDEGAUGE_TOKEN"
_REQUEST_BYTES = 4 << 20
_REJECTS_SHOWN = 100
_ANSWER_SECONDS = 60
_UNREACHABLE_SECONDS = 20
_BUSY_SECONDS = 600
_COUNTS = ("matched", "duplicates", "late", "orphaned", "ignored", "rejected")


class Line(NamedTuple):
    side: Side
    number: int
    value: bytes
    models: tuple[str, ...]
    """Those whose events it holds; none if that cannot be told."""
    key: bytes | None


class Poster:
    """Without a URL, it posts to the address that the config listens on.

    It gives no sender's name, so one machine's runs continue one partition, each where the last ended.
    """

    def __init__(self, config: Config, url: str | None, paths: dict[Side, Path]) -> None:
        self._config = config
        self._paths = paths
        self.url = (url or _own_url(config)).rstrip("/")
        try:
            parts = self._parts = urlsplit(self.url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or parts.username:
            raise InputError("--url must look like http://monitor:8470, with no credentials in it")
        self._tls = None
        if parts.scheme == "https":
            certificate = None if url else config.server.certificate
            self._tls = _trusting_only(certificate) if certificate else ssl.create_default_context()
        self._counts: Counter[str] = Counter()
        self._warnings: dict[str, None] = {}

    def check_token(self, model: str) -> None:
        """Raises `InputError` if no token for the model is at hand."""
        _token_for(self._config, model)

    def deliver(self, lines: Sequence[Line]) -> None:
        groups: dict[tuple[str, Side], list[Line]] = {}
        for line in lines:
            if len(line.value) > MAX_MESSAGE_BYTES:
                self._reject(line, "too_large", f"the limit is {MAX_MESSAGE_BYTES:,} bytes")
                continue
            if not line.models:
                self._reject(line, "missing_model", "it names none of the config's models; see --model")
            for model in line.models:
                groups.setdefault((model, line.side), []).append(line)
        for (model, side), group in groups.items():
            for part in _within_size(group):
                self._count(self._post(model, side, part), side, part)

    def summary(self) -> str:
        counts = self._counts
        sent = " and ".join(f"{counts[side]:,} {side}" for side in self._paths)
        # Labels that match nothing are the likeliest mistake, so that count is shown even when it is 0.
        shown = [name for name in (*_COUNTS, "sent before") if counts[name]]
        shown = list(dict.fromkeys(["matched"] * bool(counts["outcomes"]) + shown))
        others = [f"{counts[name]:,} {name}" for name in shown]
        return f"Sent {sent} to {self.url}" + (f"; {', '.join(others)}." if others else ".")

    @property
    def nothing_was_usable(self) -> bool:
        usable = sum(self._counts[name] for name in (*self._paths, "duplicates", "sent before"))
        return not usable and bool(self._counts["rejected"] + self._counts["ignored"])

    def _count(self, receipt: Receipt, side: Side, lines: list[Line]) -> None:
        if receipt.repeated:
            self._counts["sent before"] += len(lines)
            return
        for error in receipt.errors:
            self._reject(lines[(error.line or 1) - 1], error.reason, error.detail)
        self._counts.update({name: getattr(receipt, name) for name in _COUNTS} | {side: receipt.accepted})
        self._counts["rejected"] -= len(receipt.errors)
        for sentence in receipt.warnings:
            if sentence not in self._warnings:
                self._warnings[sentence] = None
                log.warning(sentence)

    def _reject(self, line: Line, reason: str, detail: str) -> None:
        self._counts["rejected"] += 1
        if self._counts["rejected"] <= _REJECTS_SHOWN:
            log.warning(f"{self._paths[line.side]}, line {line.number}: rejected ({reason}): {detail}")

    def _post(self, model: str, side: Side, lines: list[Line]) -> Receipt:
        path = f"{self._parts.path}/api/v1/models/{quote(model, safe='')}/{side}"
        body = b"\n".join(line.value for line in lines)
        headers: dict[str, str | bytes] = {
            "Authorization": f"Bearer {_token_for(self._config, model)}".encode(),
            "Content-Type": "application/x-ndjson",
            # The same on another run, so that sending a file again changes nothing.
            "Idempotency-Key": f"line-{lines[0].number}",
        }
        began = time.monotonic()
        while True:
            try:
                status, answer = self._request(path, body, headers)
            except ssl.SSLCertVerificationError as error:
                raise ServiceError(f"{self.url} is not trusted: {error.verify_message}") from None
            except (OSError, HTTPException) as error:
                problem, patience = (
                    f"did not answer ({error}); is `tidegauge run` running?",
                    _UNREACHABLE_SECONDS,
                )
            else:
                if status == 200:
                    with suppress(ValueError):
                        return Receipt.model_validate_json(answer)
                problem, patience = f"answered {status}: {_sentence(answer)}", _BUSY_SECONDS
                if status not in (429, 502, 503, 504):
                    raise (InputError if 400 <= status < 500 else ServiceError)(f"{self.url} {problem}")
            if time.monotonic() - began > patience:
                raise ServiceError(f"{self.url} {problem} It is safe to send the same files again.")
            time.sleep(1)

    def _request(self, path: str, body: bytes, headers: dict[str, str | bytes]) -> tuple[int, bytes]:
        address = self._parts.netloc
        connection = (
            HTTPSConnection(address, timeout=_ANSWER_SECONDS, context=self._tls)
            if self._tls
            else HTTPConnection(address, timeout=_ANSWER_SECONDS)
        )
        with closing(connection):
            connection.request("POST", path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()


def _within_size(lines: list[Line]) -> Iterator[list[Line]]:
    start = size = 0
    for end, line in enumerate(lines):
        size += len(line.value) + 1
        if size > _REQUEST_BYTES and end > start:
            yield lines[start:end]
            start, size = end, len(line.value) + 1
    yield lines[start:]


def _own_url(config: Config) -> str:
    host, port = config.listen
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http{'s' * bool(config.server.certificate)}://{f'[{host}]' if ':' in host else host}:{port}"


def _trusting_only(certificate: Path) -> ssl.SSLContext:
    """The daemon's certificate seldom names its listening address, so it is recognised as itself."""
    own = re.search("-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", certificate.read_text(), re.S)
    if own is None:
        raise InputError(f"server: {certificate} holds no PEM certificate")
    context = ssl.create_default_context(cadata=own[0])
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _token_for(config: Config, model: str) -> str:
    """The sender may hold only its own team's secret, so those that are not at hand are passed over."""
    for token in config.server.tokens:
        if "write" in token.can and Access(write=token.models).may_write(model):
            with suppress(InputError):
                return token.secret.reveal()
    if secret := os.environ.get(TOKEN_VARIABLE):
        return secret
    raise InputError(
        f"none of server.tokens that can write to {model} is at hand, nor is {TOKEN_VARIABLE} set"
    )


def _sentence(answer: bytes) -> str:
    try:
        return msgspec.json.decode(answer, type=dict[str, str])["error"]
    except (ValueError, KeyError):
        return answer[:200].decode(errors="replace")
