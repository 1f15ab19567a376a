"""CloudEvents 1.0 in its Kafka binding, in binary or structured mode."""

from base64 import b64decode

from monitor.events.errors import Refusal, shown
from monitor.events.formats.documents import Document, Parser, raw_headers
from monitor.events.formats.json import parse_json
from monitor.events.mapping.paths import describe


def open_cloudevent(parse: Parser, document: Document, value: bytes) -> bool:
    """The attributes become `event`, and the data the message."""
    headers = raw_headers(document.envelope)
    if "ce_specversion" in headers:
        document.event = {
            name[3:]: text.decode(errors="replace")
            for name, text in headers.items()
            if name.startswith("ce_") and text is not None
        }
        data = parse(value, document.envelope)
    else:
        event = parse_json(value)
        if not isinstance(event, dict) or "specversion" not in event:
            missing = "no ce_specversion header and no specversion key"
            raise Refusal("bad_envelope", f"not a CloudEvent: {missing}; the message {describe(event)}")
        document.event = event
        data = event.pop("data", None)
        if (encoded := event.pop("data_base64", None)) is not None:
            try:
                decoded = b64decode(encoded, validate=True)
            except (ValueError, TypeError):
                raise Refusal("bad_envelope", f"data_base64 is not base64: {shown(encoded)}") from None
            data = parse(decoded, document.envelope)
    document.body = document.message = data
    return data is not None
