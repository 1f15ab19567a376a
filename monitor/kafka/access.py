"""Credentials for either client, and error messages that never contain them."""

import math
import re
import ssl
import time
from typing import Any

import structlog

from monitor.common.errors import InputError, ServiceError
from monitor.common.settings import Secret
from monitor.config.kafka import KafkaSettings, TlsSettings
from monitor.events.tokens import Token
from monitor.kafka.login import token_source

_REPEAT_SECONDS = 60
_UNREACHABLE = "unreachable"
_NO_TOKEN = "cannot log in"
_RECENT_SECONDS = 10
# The clients share no error codes, and kafka-python wraps TLS errors as text.
_CAUSES = {
    _NO_TOKEN: re.compile(r"(?i)no token (from|for)|Failed to acquire SASL OAUTHBEARER token"),
    "bad setting": re.compile(r"KafkaConfigurationError"),
    "TLS failed": re.compile(r"SSL (handshake|routines|alert)|\[SSL|Handshake failed"),
    "authentication failed": re.compile(r"(?i)authentication ?(failed|error)|SASL.*(handshake|mechanism)"),
    "not authorized": re.compile(r"(?i)authorization ?failed"),
    _UNREACHABLE: re.compile(r"(?i)timed? ?out|in time|connect|transport|NodeNotReady|Cancelled"),
}
_MECHANISM_ADVICE = {
    "AWS_MSK_IAM": "for AWS MSK IAM, set kafka.sasl.aws_iam instead",
    "OAUTHBEARER": "for OIDC, set kafka.sasl.oidc instead, and for AWS MSK IAM kafka.sasl.aws_iam",
    "GSSAPI": (
        "Kerberos needs a confluent-kafka built against a librdkafka that has it, which the wheel's has not, "
        "or client: kafka-python with the gssapi package"
    ),
}

log = structlog.get_logger()


class Access:
    """Reads secrets and certificates once. Raises `InputError` if one is missing or unusable."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._secrets: list[str] = []
        self._warned_at: dict[str, float] = {}
        self._specific_error = (-math.inf, "")
        self._last_error = (-math.inf, "")
        sasl, tls = settings.sasl, settings.tls
        self.properties = {name: self._reveal(value) for name, value in settings.properties.items()}
        self.username: str | None = self._reveal(sasl and sasl.username)
        self.password: str | None = self._reveal(sasl and sasl.password)
        self.key_password: str | None = self._reveal(tls and tls.key_password)
        self.tls_context = self._load_tls(tls) if tls else None
        self.extensions = dict(sasl.extensions) if sasl else {}
        self._tokens = token_source(sasl)
        self._token_error: str | None = None
        self._check_protocol()

    @property
    def uses_tokens(self) -> bool:
        return self._tokens is not None

    @property
    def mechanism(self) -> str | None:
        """The SASL mechanism, which `properties` may override."""
        stated = self.settings.sasl.mechanism if self.settings.sasl else None
        return self._property("sasl.mechanism") or self._property("sasl.mechanisms") or stated

    def token(self) -> Token:
        """May block for a few seconds. Raises `ServiceError`, which `failure` names from then on."""
        assert self._tokens is not None
        try:
            token = self._tokens.get()
        except ServiceError as error:
            self._token_error = str(error)
            raise
        self._token_error = None
        return token

    def note(self, error: str) -> None:
        """Keep a connection's error. The clients retry these, and then report only that time ran out."""
        self._last_error = (time.monotonic(), error)
        if _cause(error) not in (None, _UNREACHABLE):
            self._specific_error = self._last_error

    def failure(self, error: str) -> ServiceError:
        """Name the cause of a request's failure, from its error and those of recent connections."""
        error = self._token_error or error
        cause = _cause(error)
        if cause == _UNREACHABLE:
            recent = time.monotonic() - _RECENT_SECONDS
            error = next(
                (text for at, text in (self._specific_error, self._last_error) if at > recent), error
            )
            cause = _cause(error) or _UNREACHABLE
        # A listener that expects another protocol just hangs up.
        if cause == _UNREACHABLE and not re.search(r"(?i)refused|resol", error):
            error += " (if the broker is up, check that kafka.tls and kafka.sasl suit its listener)"
        if re.search(r"(?i)cluster ?authorization ?failed", error):
            error += " (before Kafka 2.8, writing also needs IdempotentWrite on the cluster)"
        parts = (f"Kafka at {self.settings.servers}", cause, error)
        return ServiceError(self._redact(": ".join(filter(None, parts))))

    def refusal(self, error: str) -> InputError:
        if (
            not self.uses_tokens
            and re.search(r"(?i)mechanism", error)
            and self.mechanism in _MECHANISM_ADVICE
        ):
            error += f"; {_MECHANISM_ADVICE[str(self.mechanism)]}"
        return InputError(
            self._redact(f"the {self.settings.client} client refuses kafka.properties: {error}")
        )

    def warn(self, event: str, error: object) -> None:
        """Log each event and cause at most once a minute."""
        kind, now = f"{event}: {_cause(str(error))}", time.monotonic()
        if kind not in self._warned_at or now - self._warned_at[kind] >= _REPEAT_SECONDS:
            self._warned_at[kind] = now
            log.warning(event, error=self._redact(str(error)))

    def _property(self, dotted_name: str) -> str | None:
        """A property's value in capitals, under either client's spelling of its name."""
        value = self.properties.get(dotted_name, self.properties.get(dotted_name.replace(".", "_")))
        return None if value is None else str(value).upper()

    def _check_protocol(self) -> None:
        """The clients would ignore the mechanism, and the broker would then just hang up."""
        protocol = self._property("security.protocol") or self.settings.security_protocol
        if self.mechanism and not self.settings.sasl and not protocol.startswith("SASL_"):
            raise self.refusal(
                f"the mechanism {self.mechanism} is unused unless the security protocol is set too, "
                "to SASL_SSL or SASL_PLAINTEXT"
            )

    def _reveal(self, value: object) -> Any:
        if not isinstance(value, Secret):
            return value
        self._secrets.append(secret := value.reveal())
        return secret

    def _redact(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text

    def _load_tls(self, tls: TlsSettings) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=tls.ca)
        except OSError as error:
            raise InputError(f"kafka.tls.ca: cannot load PEM certificates from {tls.ca}: {error}") from None
        if tls.cert:
            try:
                # With no password at all, OpenSSL would prompt for one.
                context.load_cert_chain(tls.cert, tls.key, self.key_password or "")
            except OSError as error:
                raise InputError(
                    f"kafka.tls: cannot load {tls.cert} with the key {tls.key}; both must be PEM files that "
                    f"belong together, and an encrypted key needs its key_password: {error}"
                ) from None
        return context


def _cause(error: str) -> str | None:
    return next((cause for cause, pattern in _CAUSES.items() if pattern.search(error)), None)
