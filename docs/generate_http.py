"""The OpenAPI document for `docs.generate`: headings and paragraphs as text, and tables as rows."""

from collections.abc import Iterator
from typing import Any

from monitor.config.schema import Config
from monitor.daemon.calls import EngineCalls
from monitor.daemon.http import create_app
from sinks.snapshot import Snapshot

Block = str | list[tuple[str, ...]]
_TYPE_NAMES = {"string": "text", "boolean": "true or false", "date-time": "time"}


def routes() -> Iterator[Block]:
    config = Config.model_construct(models={})
    document = create_app(
        config, lambda: Snapshot("", 0), EngineCalls(), lambda: None, lambda: None
    ).openapi()
    yield "## Routes"
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield f"### `{method.upper()} {path}`"
            yield operation["description"]
            if parameters := operation.get("parameters"):
                rows = [(f"`{each['name']}`", each["in"], each["description"]) for each in parameters]
                yield [("Parameter", "In", "Meaning"), *rows]
            if body := operation.get("requestBody"):
                yield f"The body is {_content(body)}. {body.get('description', '')}".strip()
            answer = next(each for status, each in operation["responses"].items() if status.startswith("2"))
            if "content" in answer:
                yield f"The answer is {_content(answer)}."
    yield "## Objects"
    for name, schema in document["components"]["schemas"].items():
        yield f"### {name}"
        fields = schema.get("properties", {}).items()
        rows = [(f"`{key}`", _type(field), field.get("description", "")) for key, field in fields]
        yield [("Field", "Type", "Meaning"), *rows]


def _content(message: dict[str, Any]) -> str:
    return " or ".join(
        _type(each["schema"]) if "$ref" in each.get("schema", {}) else f"`{kind}`"
        for kind, each in message["content"].items()
    )


def _type(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    if isinstance(values := schema.get("additionalProperties"), dict):
        return f"map to {_type(values)}"
    kind = schema.get("format", schema.get("type", "any value"))
    return str(_TYPE_NAMES.get(kind, kind))
