"""Compiles the text of a .proto file, which is all that some registries serve."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from monitor.events.errors import Refusal

_TIMEOUT_SECONDS = 60
_SOURCE = "registry-schema.proto"


def imports_of(text: str) -> list[str]:
    return re.findall(r"""\bimport\s*(?:public|weak)?\s*["']([^"']+)["']""", text)


def compile_proto(text: str, imports: Sequence[FileDescriptorProto]) -> FileDescriptorProto:
    """Raises `Refusal` with the compiler's first error. It prints its errors, so it runs as a process."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / _SOURCE).write_text(text, "utf-8")
        (folder / "imports").write_bytes(FileDescriptorSet(file=imports).SerializeToString())
        options = ["--proto_path=.", "--descriptor_set_in=imports", "--descriptor_set_out=compiled", _SOURCE]
        done = subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", *options],
            cwd=folder,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
        if done.returncode:
            errors = [line for line in done.stderr.splitlines() if "warning" not in line.lower()]
            raise Refusal("unknown_schema", f"does not compile: {''.join(errors[:1])[:300]}")
        return FileDescriptorSet.FromString((folder / "compiled").read_bytes()).file[0]
