"""Whether an optional part is installed."""

from functools import cache
from importlib.util import find_spec

OTLP_ADVICE = "OTLP in Protobuf needs the otlp extra: pip install 'tidegauge[otlp]'"


@cache
def has_otlp() -> bool:
    # Finding a module raises if its parent is missing, so the parent is looked for first.
    return all(map(find_spec, ("opentelemetry", "opentelemetry.proto")))
