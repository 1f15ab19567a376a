"""Results as JSON, the same on standard output and on the output topic."""

from typing import Any, BinaryIO, TypeAlias

import msgspec

Result: TypeAlias = dict[str, Any]

encode_result = msgspec.json.Encoder().encode


class JsonLines:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def __call__(self, result: Result) -> None:
        self._stream.write(encode_result(result) + b"\n")
