"""The registry's client, with "it has no such schema" told apart from "it gave no answer"."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from monitor.common.errors import InputError, ServiceError
from monitor.config.layout import RegistrySettings
from monitor.events.errors import Refusal, RegistryUnavailable, shown
from monitor.events.tokens import OidcClient, TokenCache

T = TypeVar("T")
_TIMEOUT_SECONDS = 5
# Only a registry gives these codes. A 404 without one may also come from a wrong URL or a proxy.
_NOT_FOUND_CODES = range(40400, 40500)


class SchemaFailed(RegistryUnavailable):
    """The request for one schema failed, although the registry answers others."""


class RegistryClient:
    """Each request raises `Refusal` if the schema does not exist, and `RegistryUnavailable` if it fails."""

    def __init__(self, settings: RegistrySettings, as_descriptors: bool) -> None:
        self._url = settings.url
        self._as_descriptors = as_descriptors
        self._last_success: Callable[[], Schema] | None = None
        try:
            self._client: Any = SchemaRegistryClient(_conf(settings))
        except (OSError, ValueError) as error:
            raise InputError(f"schema_registry: cannot use its url or its tls files: {error}") from None

    def schema(self, id: int | UUID) -> Schema:
        if isinstance(id, UUID):
            # A registry that has no GUIDs answers with whatever 404 its web framework gives.
            return self._fetch(partial(self._client.get_schema_by_guid, str(id)), trust_any_404=True)
        if id >= 2**31:
            raise Refusal("unknown_schema", "is past the largest id that a registry gives")
        return self._fetch(partial(self._client.get_schema, id, None))

    def referenced(self, reference: SchemaReference) -> Schema:
        subject, version = str(reference.subject), reference.version or 0
        return self._fetch(lambda form: self._client.get_version(subject, version, True, form).schema)

    def _fetch(self, ask: Callable[[str | None], Schema], trust_any_404: bool = False) -> Schema:
        request, is_404 = partial(self._in_either_form, ask), False
        try:
            if (schema := self._uncached(request)).schema_str:
                self._last_success = request
                return schema
            cause = "answered without a schema"
        except SchemaRegistryError as error:
            is_404 = error.http_status_code == 404
            if is_404 and (
                trust_any_404 or error.error_code in _NOT_FOUND_CODES or self._works(after_404=True)
            ):
                raise Refusal(
                    "unknown_schema", "is not in the registry, or refers to one that is not"
                ) from None
            cause = f"answered HTTP {error.http_status_code} {shown(error.error_message)}"
            cause += "; check the path in schema_registry.url" if is_404 else ""
        except (ServiceError, InputError) as error:
            cause = f"needs a login that failed: {error}"
        except Exception as error:  # the HTTP library's, or an answer that is not a registry's
            # A header that cannot be sent is quoted in its error, and may hold the token.
            detail = "" if "Bearer" in str(error) else f": {error}"
            cause = f"gave no answer ({type(error).__name__}{detail})"
        failure = SchemaFailed if not is_404 and self._works(after_404=False) else RegistryUnavailable
        raise failure(f"the schema registry at {self._url} {cause}")

    def _works(self, after_404: bool) -> bool:
        """Whether the registry gives a schema that it gave before or, failing one, its list of subjects."""
        try:
            if self._last_success is None:
                return isinstance(self._uncached(self._client.get_subjects), list)
            return bool(self._uncached(self._last_success).schema_str)
        except SchemaRegistryError as error:
            # A 404 shows that the server is up, unless it answers everything so.
            return error.error_code in _NOT_FOUND_CODES or (error.http_status_code == 404 and not after_404)
        except Exception:
            return False

    def _in_either_form(self, ask: Callable[[str | None], Schema]) -> Schema:
        """A Protobuf schema comes compiled if the registry can do that, and otherwise as text."""
        if self._as_descriptors:
            try:
                return ask("serialized")
            except SchemaRegistryError as error:
                # Karapace answers 500 if the schema has references.
                if error.http_status_code not in (400, 422, 500, 501):
                    raise
        return ask(None)

    def _uncached(self, request: Callable[[], T]) -> T:
        """The caller keeps the schemas that it can use. The library would also keep broken answers."""
        self._client.clear_caches()
        return request()


def _conf(settings: RegistrySettings) -> dict[str, Any]:
    # The caller retries, and stays responsive between tries.
    conf: dict[str, Any] = {"url": settings.url, "timeout": _TIMEOUT_SECONDS, "max.retries": 0}
    if settings.password:
        conf["basic.auth.user.info"] = f"{settings.username}:{settings.password.reveal()}"
    if token := _token_source(settings):
        fields = {"bearer.auth.logical.cluster": settings.logical_cluster}
        if settings.identity_pool:
            fields["bearer.auth.identity.pool.id"] = settings.identity_pool
        conf["bearer.auth.credentials.source"] = "CUSTOM"
        conf["bearer.auth.custom.provider.function"] = lambda _: fields | {"bearer.auth.token": token()}
        conf["bearer.auth.custom.provider.config"] = {}
    if tls := settings.tls:
        files = {"ssl.ca.location": tls.ca, "ssl.certificate.location": tls.cert, "ssl.key.location": tls.key}
        conf |= {name: str(path) for name, path in files.items() if path}
        if tls.key_password:
            conf["ssl.key.password"] = tls.key_password.reveal()
    return conf


def _token_source(settings: RegistrySettings) -> Callable[[], str] | None:
    """It is called for each request, so a token's file may be replaced while the monitor runs."""
    if settings.oidc:
        tokens = TokenCache(OidcClient(settings.oidc).fetch)
        return lambda: tokens.get().value
    if settings.token:
        settings.token.reveal()  # A missing secret is refused at the start.
        return settings.token.reveal
    return None
