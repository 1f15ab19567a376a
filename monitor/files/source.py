"""Opening a file: its compression, its format and, for JSON Lines, its lines."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.events.errors import Refusal
from monitor.events.formats.json import parse_json
from monitor.events.limits import MAX_MESSAGE_BYTES

_BLOCK_BYTES = 1 << 20
# A longer line is cut to this length to bound memory. It is still over the limit, so it is still refused.
_CUT_BYTES = MAX_MESSAGE_BYTES + 16
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_UNSUPPORTED_FORMATS = {
    b"PK\x03\x04": "a workbook or a zip archive; save the table as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save the table as CSV",
    b"BZh9": "compressed with bzip2; unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"ARROW1": "an Arrow file; save it as Parquet",
    b"Obj\x01": "an Avro file; save it as Parquet or JSON Lines",
}


@dataclass(frozen=True)
class Source:
    path: Path
    format: Literal["csv", "json", "parquet"]
    stream: io.BufferedReader | gzip.GzipFile
    """The content, unpacked."""
    stored: io.BufferedReader

    @property
    def position(self) -> int:
        return self.stored.tell() if self.stored.seekable() else 0


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    """A failure to read, also within the block, becomes an `InputError`."""
    try:
        with path.open("rb") as stored:
            stream = gzip.GzipFile(fileobj=stored) if stored.peek(2).startswith(b"\x1f\x8b") else stored
            yield Source(path, _format(path, stream.peek(1024)), stream, stored)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: the gzip data is cut short or damaged; copy the file again") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def _format(path: Path, head: bytes) -> Literal["csv", "json", "parquet"]:
    for magic, what in _UNSUPPORTED_FORMATS.items():
        if head.startswith(magic):
            raise InputError(f"{path} is {what}")
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _JSON_SUFFIXES or re.match(rb"\s*(\[\s*)?\{", head.removeprefix(codecs.BOM_UTF8)):
        if b"\0" in head[:4]:
            raise InputError(f"{path} is not UTF-8 text, as JSON must be; save it as UTF-8")
        return "json"
    return "csv"


def json_lines(source: Source, arrays: bool = False) -> Iterator[tuple[Array, list[bytes]]]:
    """The lines that are not blank, block by block, with their numbers. With `arrays`, a line may be one."""
    first, checked = 1, False
    for lines in _blocks(source):
        numbers = np.arange(first, first + len(lines))
        if first == 1:
            lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
        first += len(lines)
        if not all(map(bytes.strip, lines)):
            numbers = numbers[[bool(line.strip()) for line in lines]]
            lines = list(filter(bytes.strip, lines))
        if lines:
            if not checked:
                _refuse_other_json(source.path, lines, arrays)
                checked = True
            yield numbers, lines


def _blocks(source: Source) -> Iterator[list[bytes]]:
    rest = b""
    while block := source.stream.read(_BLOCK_BYTES):
        block = rest + block
        # A final CR may be half of a CRLF, so it waits for the next block.
        end = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1
        rest = block[end:]
        if len(rest) > _CUT_BYTES:
            rest = rest[:_CUT_BYTES] + rest[-1:]
        if end:
            yield block[:end].splitlines()
    if rest:
        yield rest.splitlines()


def _refuse_other_json(path: Path, lines: list[bytes], arrays: bool) -> None:
    """Say how to convert a file that is JSON, but not JSON Lines."""
    first = lines[0].strip()
    if re.match(rb"\[\s*(\{|$)", first) and not (arrays and _is_json(first)):
        raise InputError(
            f"{path} is one JSON array, not one object a line; "
            "convert it with jq -c '.[]', or save it from pandas with lines=True"
        )
    if first.startswith(b"{") and not _is_json(first) and re.match(rb'\s*"', b"".join(lines[1:2])):
        raise InputError(f"{path} spreads each JSON object over several lines; convert it with jq -c .")


def _is_json(line: bytes) -> bool:
    try:
        parse_json(line)
    except Refusal:
        return False
    return True
