"""Access tokens for Kafka and the schema registry, fetched when they are needed and renewed in time."""

import ssl
import threading
import time
import urllib.request
from base64 import b64encode
from collections.abc import Callable
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode

import msgspec

from monitor.common.errors import InputError, ServiceError
from monitor.config.oidc import OidcSettings
from monitor.events.errors import shown

_TIMEOUT_SECONDS = 3
_RETRY_SECONDS = 2
_MAX_ANSWER_BYTES = 1 << 20


class Token(NamedTuple):
    value: str
    expires_at: float
    """Epoch seconds."""


class TokenCache:
    """Renews a token half-way through its life, and keeps using it while it lasts if that fails."""

    def __init__(self, fetch: Callable[[], Token], clock: Callable[[], float] = time.time) -> None:
        self._fetch, self._clock = fetch, clock
        self._token = Token("", 0)
        self._fetch_at = 0.0
        self._failure = ""
        self._lock = threading.Lock()

    def get(self) -> Token:
        """May block for a few seconds. Raises `ServiceError` if there is no valid token."""
        with self._lock:
            if self._clock() >= self._fetch_at:
                try:
                    self._token, self._failure = self._fetch(), "the token has expired"
                    self._fetch_at = (self._clock() + self._token.expires_at) / 2
                except ServiceError as error:
                    self._failure, self._fetch_at = str(error), self._clock() + _RETRY_SECONDS
            if self._token.expires_at <= self._clock():
                raise ServiceError(self._failure)
            return self._token


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300


class _Denial(msgspec.Struct):
    error: str


class OidcClient:
    """OAuth 2.0's client credentials grant (RFC 6749, section 4.4).

    Raises `InputError` if the secret or the certificates cannot be read.
    """

    def __init__(self, settings: OidcSettings) -> None:
        self._url = settings.token_url
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca)
        except OSError as error:
            raise InputError(f"oidc.ca: cannot load PEM certificates from {settings.ca}: {error}") from None
        login = f"{quote_plus(settings.client_id)}:{quote_plus(settings.client_secret.reveal())}"
        self._authorization = f"Basic {b64encode(login.encode()).decode()}"
        form = {"grant_type": "client_credentials", "scope": settings.scope, "audience": settings.audience}
        self._form = urlencode({name: value for name, value in form.items() if value}).encode()

    def fetch(self) -> Token:
        request = urllib.request.Request(self._url, self._form, {"Accept": "application/json"})
        # An ordinary header would follow a redirect to another host.
        request.add_unredirected_header("Authorization", self._authorization)
        asked_at = time.time()
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS, context=self._tls) as response:
                grant = msgspec.json.decode(response.read(_MAX_ANSWER_BYTES), type=_Grant, strict=False)
            return Token(grant.access_token, asked_at + grant.expires_in)
        except HTTPError as error:
            cause = f"HTTP {error.code} {_error_code(error)}".strip()
        except (OSError, HTTPException) as error:
            cause = str(error)
        except msgspec.DecodeError as error:
            cause = f"the answer is not a token ({error})"
        raise ServiceError(f"no token from {self._url}: {cause}")


def _error_code(answer: HTTPError) -> str:
    """Such as invalid_client. The rest of the answer is not shown, since it may repeat the request."""
    try:
        with answer:
            return shown(msgspec.json.decode(answer.read(_MAX_ANSWER_BYTES), type=_Denial).error)
    except (OSError, HTTPException, msgspec.DecodeError):
        return ""
