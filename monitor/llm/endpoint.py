"""One chat completion at a time, within a deadline and a budget."""

import random
import re
import ssl
import time
from collections.abc import Sequence
from email.utils import parsedate_to_datetime
from http.client import HTTPException, HTTPResponse
from threading import Event
from typing import Annotated, Any, NamedTuple, TypeAlias
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request, UnknownHandler

import msgspec

from monitor.common.errors import InputError
from monitor.config.endpoint import EndpointSettings
from monitor.llm.budget import Budget

Message: TypeAlias = tuple[str, str]
"""A role and its text."""
ATTEMPTS = 5
FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 3_600
_MAX_REPLY_BYTES = 1 << 20
_BYTES_PER_TOKEN = 3  # English has about four, so estimates err on the high side.
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
_ADVICE = {401: "check the key", 403: "check the key", 404: "check the url and the model"}


class EndpointError(Exception):
    """Its message quotes neither a request nor a reply, since they hold users' texts and may echo the key."""


class Unavailable(EndpointError):
    """The endpoint is at fault, so another request would fare no better."""


class Unreadable(EndpointError):
    pass


class Completion(NamedTuple):
    text: str
    model: str | None
    """As the endpoint names it."""
    first_tokens: Sequence[tuple[str, float]] = ()
    """If they were asked for, the likeliest first tokens with their log-probabilities."""


class _Token(msgspec.Struct):
    token: str
    logprob: float | None = None
    top_logprobs: "list[_Token] | None" = None


class _Logprobs(msgspec.Struct):
    content: list[_Token] | None = None


class _Content(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Content
    logprobs: _Logprobs | None = None


class _Usage(msgspec.Struct):
    total_tokens: Annotated[int, msgspec.Meta(ge=0, le=1 << 40)] | None = None


class _Reply(msgspec.Struct):
    choices: list[_Choice] = []
    model: str | None = None
    usage: _Usage | None = None


class Endpoint:
    """For one thread, except that any may `close` it. Raises `InputError` for an unusable key or `ca`."""

    def __init__(self, settings: EndpointSettings, budget: Budget | None = None) -> None:
        self._settings, self._budget = settings, budget
        self._not_before = 0.0
        self._closed = Event()
        self._headers()
        try:
            tls = ssl.create_default_context(cafile=settings.ca) if settings.ca else None
        except OSError as error:
            raise InputError(f"cannot read the certificates in {settings.ca}: {error.strerror}") from None
        # With no handler for redirects, the key and the texts go to the configured address only.
        self._opener = OpenerDirector()
        for handler in (ProxyHandler(), HTTPHandler(), HTTPSHandler(context=tls), UnknownHandler()):
            self._opener.add_handler(handler)

    def ask(self, messages: Sequence[Message], max_tokens: int, deadline: float, **more: Any) -> Completion:
        """Blocks until `deadline`, on the monotonic clock. Raises `EndpointError` or `OverBudget`."""
        request = self._request(messages, max_tokens, more)
        limit = request.get("max_completion_tokens") or request.get("max_tokens") or max_tokens
        estimate = sum(len(text.encode()) for _, text in messages) // _BYTES_PER_TOKEN + limit
        problem = "the endpoint asked for a pause that outlasts the timeout"
        for attempt in range(ATTEMPTS):
            if self._not_before >= deadline or self._closed.wait(self._not_before - time.monotonic()):
                break
            if time.monotonic() >= deadline:
                raise Unavailable("no reply within the timeout")
            day = self._budget.charge(estimate) if self._budget else 0
            status, wait, body = self._post(msgspec.json.encode(request), deadline)
            if status == 200:
                reply = _decode(body)
                if self._budget and reply.usage and reply.usage.total_tokens:
                    self._budget.correct(day, reply.usage.total_tokens - estimate)
                return _completion(reply)
            if self._budget:
                self._budget.correct(day, -estimate)
            problem = f"the endpoint answered {status}" if status else body.decode()
            if status in _ADVICE or 300 <= status < 400:
                raise Unavailable(f"{problem}; {_ADVICE.get(status, 'redirects are not followed')}")
            if status not in (0, 408, 429) and status < 500:
                raise EndpointError(f"{problem}; the text may be too long, or an option unknown to it")
            # The pause outlives this request, so that the next one does not begin by ignoring it.
            pause = max(wait, FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.75, 1.25))
            self._not_before = time.monotonic() + min(pause, _LONGEST_PAUSE_SECONDS)
        raise Unavailable(problem)

    def close(self) -> None:
        """Ends any pause, and lets no further request begin."""
        self._closed.set()

    def _request(self, messages: Sequence[Message], max_tokens: int, more: dict[str, Any]) -> dict[str, Any]:
        options = self._settings.options
        request = {
            "model": self._settings.model,
            "messages": [{"role": role, "content": text} for role, text in messages],
            "temperature": 0,
            "max_tokens": None if "max_completion_tokens" in options else max_tokens,
        }
        return {name: value for name, value in (request | more | options).items() if value is not None}

    def _headers(self) -> dict[str, str]:
        """The key is read each time, so that one in a file can be rotated."""
        headers = {"Content-Type": "application/json", "User-Agent": "tidegauge"}
        if self._settings.key is None:
            return headers
        key = self._settings.key.reveal().strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError("the endpoint's key must be one line of ASCII")
        return headers | {"Authorization": f"Bearer {key}"}

    def _post(self, body: bytes, deadline: float) -> tuple[int, float, bytes]:
        """The status, the seconds of `Retry-After`, and the body. With no connection: 0, and the cause."""
        try:
            request = Request(self._settings.chat_url, body, self._headers())
            with self._opener.open(request, timeout=max(deadline - time.monotonic(), 0.001)) as response:
                content = _read(response, deadline) if response.status == 200 else b""
                return response.status, _seconds(response.headers.get("Retry-After", "0")), content
        except InputError as error:
            raise Unavailable(str(error)) from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", None)
            cause = cause if isinstance(cause, OSError) else error
            if isinstance(cause, TimeoutError):
                raise Unavailable("no reply within the timeout") from None
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise Unavailable(f"the endpoint is not trusted: {cause.verify_message}") from None
            detail = getattr(cause, "strerror", None) or type(cause).__name__
            return 0, 0, f"the endpoint cannot be reached ({detail})".encode()


def _read(response: HTTPResponse, deadline: float) -> bytes:
    """In parts, since a socket's timeout starts again with each byte."""
    content = bytearray()
    while part := response.read1(1 << 16):
        content += part
        if len(content) > _MAX_REPLY_BYTES:
            raise Unreadable(f"the reply is over {_MAX_REPLY_BYTES >> 20} MiB")
        if time.monotonic() > deadline:
            raise TimeoutError
    return bytes(content)


def _seconds(retry_after: str) -> float:
    if re.fullmatch(r"\d+(\.\d+)?", retry_after.strip()):
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0


def _decode(body: bytes) -> _Reply:
    try:
        return msgspec.json.decode(body, type=_Reply)
    except (ValueError, RecursionError):
        raise Unreadable("the reply is not a chat completion") from None


def _completion(reply: _Reply) -> Completion:
    if not reply.choices:
        raise Unreadable("the reply is not a chat completion")
    choice = reply.choices[0]
    text = _THINKING.sub("", choice.message.content or choice.message.refusal or "").strip()
    tokens = (choice.logprobs.content if choice.logprobs else None) or []
    likeliest = (tokens[0].top_logprobs if tokens else None) or []
    return Completion(text, reply.model, [(t.token, t.logprob) for t in likeliest if t.logprob is not None])
