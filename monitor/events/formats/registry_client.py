"""The registry's client, with "it has no such schema" told apart from "it gave no answer"."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from confluent_kafka.schema_registry import RegisteredSchema, Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from monitor.common.errors import InputError
from monitor.config.layout import RegistrySettings
from monitor.events.errors import Refusal, RegistryUnavailable, shown

_TIMEOUT_SECONDS = 5
# A bare 404 comes from a wrong URL or a proxy. Only the registry's own codes say that a schema is unknown.
_NOT_FOUND_CODES = range(40400, 40500)


class RegistryClient(SchemaRegistryClient):
    def __init__(self, settings: RegistrySettings) -> None:
        self._url = settings.url
        try:
            super().__init__(_conf(settings))
        except (OSError, ValueError) as error:
            raise InputError(f"schema_registry: cannot use its url or its tls files: {error}") from None

    def schema(self, id: int | UUID, as_descriptor: bool) -> Schema:
        form = "serialized" if as_descriptor else None
        if isinstance(id, UUID):
            # An older registry has no GUIDs, and answers with a bare 404.
            with self._answered(also_unknown=404):
                return _whole(self.get_schema_by_guid(str(id), form))
        if id >= 2**31:
            raise Refusal("unknown_schema", "is past the largest id that a registry gives")
        with self._answered():
            return _whole(self.get_schema(id, None, form))

    def get_version(self, *args: Any, **kwargs: Any) -> RegisteredSchema:
        """The deserialisers call this to follow a schema's references."""
        with self._answered():
            return super().get_version(*args, **kwargs)

    @contextmanager
    def _answered(self, also_unknown: int | None = None) -> Iterator[None]:
        try:
            yield
        except SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND_CODES or (also_unknown and error.error_code == also_unknown):
                raise Refusal(
                    "unknown_schema", "is not in the registry, or refers to one that is not"
                ) from None
            answer = f"HTTP {error.http_status_code} {shown(error.error_message)}"
            raise RegistryUnavailable(f"the schema registry at {self._url} answered {answer}") from None
        except Exception as error:  # the HTTP library's, or an answer that is not a registry's
            self.clear_caches()  # type: ignore[no-untyped-call]
            # A header that cannot be sent is quoted in its error, and may hold the token.
            cause = type(error).__name__ if "Bearer" in str(error) else f"{type(error).__name__}: {error}"
            raise RegistryUnavailable(
                f"no answer from the schema registry at {self._url} ({cause})"
            ) from None


def _whole(schema: Schema) -> Schema:
    if not schema.schema_str:
        raise ValueError("the answer holds no schema")
    return schema


def _conf(settings: RegistrySettings) -> dict[str, Any]:
    # The caller retries, and stays responsive between tries.
    conf: dict[str, Any] = {"url": settings.url, "timeout": _TIMEOUT_SECONDS, "max.retries": 0}
    if settings.password:
        conf["basic.auth.user.info"] = f"{settings.username}:{settings.password.reveal()}"
    if settings.token:
        conf["bearer.auth.credentials.source"] = "STATIC_TOKEN"
        conf["bearer.auth.token"] = settings.token.reveal()
        conf["bearer.auth.logical.cluster"] = settings.logical_cluster
    if tls := settings.tls:
        files = {"ssl.ca.location": tls.ca, "ssl.certificate.location": tls.cert, "ssl.key.location": tls.key}
        conf |= {name: str(path) for name, path in files.items() if path}
        if tls.key_password:
            conf["ssl.key.password"] = tls.key_password.reveal()
    return conf
