import ssl
import time
from contextlib import closing
from email.utils import formatdate

import pytest
import trustme
from pydantic import ValidationError

from monitor.common.errors import InputError
from monitor.config.endpoint import BudgetSettings, EndpointSettings
from monitor.llm import budget as budgets
from monitor.llm.budget import Budget, OverBudget
from monitor.llm.endpoint import ATTEMPTS, Endpoint, EndpointError, Unavailable, Unreadable
from tests.support.chat import ChatServer, Raw, completion


def open_endpoint(chat, budget=None, **more):
    return Endpoint(EndpointSettings(**chat.endpoint | more), budget)


def ask(endpoint, seconds=60):
    return endpoint.ask([("user", "A private text.")], 5, time.monotonic() + seconds).text


def record_pauses(endpoint, monkeypatch):
    pauses = []
    monkeypatch.setattr(endpoint._closed, "wait", pauses.append)
    return pauses


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_a_request_has_the_model_the_key_and_the_options(chat, monkeypatch, ending):
    monkeypatch.setenv("KEY", "s3cret\n")
    options = {"temperature": None, "max_completion_tokens": 99}
    assert ask(open_endpoint(chat, url=chat.url + ending, key={"env": "KEY"}, options=options)) == "Yes."
    messages = [{"role": "user", "content": "A private text."}]
    assert chat.requests == [{"model": "small", "messages": messages, "max_completion_tokens": 99}]
    assert (chat.paths, chat.headers[0]["Authorization"]) == (["/v1/chat/completions"], "Bearer s3cret")


@pytest.mark.parametrize(
    "change",
    [
        {"url": None},
        {"url": "file:///v1"},
        {"url": "https://me:s3cret@llm.example/v1"},
        {"url": "https://llm.example/v1?key=s3cret"},
        {"url": "https://llm.example:port/v1"},
        {"key": "s3cret"},
        {"options": {"stream": True}},
        {"options": {"max_tokens": "many"}},
    ],
)
def test_bad_settings_are_refused_without_showing_a_secret(change):
    with pytest.raises(ValidationError) as refusal:
        EndpointSettings(**{"url": "https://llm.example/v1", "model": "m"} | change)
    assert "s3cret" not in str(refusal.value)


def test_a_key_of_two_lines_is_refused_unseen(chat, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret\nmore")
    with pytest.raises(InputError, match=r"^the endpoint's key must be one line of ASCII$"):
        open_endpoint(chat, key={"env": "KEY"})


def test_pauses_double_and_every_attempt_is_a_call(chat, monkeypatch):
    monkeypatch.setattr("monitor.llm.endpoint.FIRST_PAUSE_SECONDS", 100)
    chat.script = [Raw(429), Raw(500), Raw(503)]
    endpoint = open_endpoint(chat, budget := Budget(BudgetSettings()))
    pauses = record_pauses(endpoint, monkeypatch)
    assert ask(endpoint, 9999) == "Yes."
    assert pauses[1:] == pytest.approx([100, 200, 400], rel=0.27)
    assert (budget.spending.calls, budget.spending.tokens) == (4, 10)


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_also_holds_back_the_next_request(chat, monkeypatch, as_date):
    chat.script = [Raw(429, headers=[("Retry-After", formatdate(time.time() + 600) if as_date else "600")])]
    endpoint = open_endpoint(chat)
    for problem in ("answered 429", "asked for a pause"):
        with pytest.raises(Unavailable, match=problem):
            ask(endpoint)
    assert len(chat.requests) == 1
    pauses = record_pauses(endpoint, monkeypatch)
    assert (ask(endpoint, 9999), pauses) == ("Yes.", [pytest.approx(600, abs=30)])


@pytest.mark.parametrize(
    ("reply", "kind", "problem", "calls"),
    [
        (Raw(502), Unavailable, "answered 502", ATTEMPTS),
        (Raw(401, b"s3cret is wrong"), Unavailable, "401; check the key$", 1),
        (Raw(404), Unavailable, "check the url and the model", 1),
        (Raw(302, headers=[("Location", "/elsewhere")]), Unavailable, "redirects are not followed", 1),
        (Raw(400, b"A private text."), EndpointError, "may be too long", 1),
        (Raw(200, b"<html>"), Unreadable, "not a chat completion", 1),
        (Raw(200, b'{"error": "busy"}'), Unreadable, "not a chat completion", 1),
        (Raw(200, b" " * (2 << 20)), Unreadable, "over 1 MiB", 1),
    ],
    ids=range(8),
)
def test_a_fault_is_named_and_only_a_passing_one_is_tried_again(chat, reply, kind, problem, calls):
    chat.answer = lambda _: reply
    with pytest.raises(kind, match=problem) as fault:
        ask(open_endpoint(chat))
    assert (type(fault.value), len(chat.requests)) == (kind, calls)
    assert "private" not in str(fault.value)


@pytest.mark.parametrize("drips", [False, True])
def test_a_slow_reply_ends_at_the_deadline_and_is_still_charged(chat, drips):
    chat.answer = (lambda _: completion("Yes.")._replace(drip=0.05)) if drips else chat.hang
    with pytest.raises(Unavailable, match="within the timeout"):
        ask(open_endpoint(chat, budget := Budget(BudgetSettings())), 0.3)
    assert (budget.spending.calls, budget.spending.tokens) == (1, 10)


def test_a_certificate_is_trusted_only_with_its_authority(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with closing(ChatServer(tls)) as chat:
        with pytest.raises(Unavailable, match="not trusted"):
            ask(open_endpoint(chat))
        assert ask(open_endpoint(chat, ca=tmp_path / "ca.pem")) == "Yes."
        with pytest.raises(InputError, match="cannot read the certificates"):
            open_endpoint(chat, ca=tmp_path / "absent.pem")


def test_a_server_that_has_stopped_cannot_be_reached(chat):
    chat.close()
    with pytest.raises(Unavailable, match=r"cannot be reached \(Connection refused\)"):
        ask(open_endpoint(chat))


@pytest.mark.parametrize(
    ("limits", "tokens"), [({"calls": 2}, 10), ({"tokens": 205}, 100), ({"tokens": 25}, None)]
)
def test_a_budget_stops_requests_until_the_next_day(chat, monkeypatch, limits, tokens):
    chat.answer = lambda _: completion("Yes.", tokens)
    monkeypatch.setattr(budgets, "today", lambda: 100)
    endpoint = open_endpoint(chat, budget := Budget(BudgetSettings(**limits)))
    assert [ask(endpoint), ask(endpoint)] == ["Yes."] * 2
    for day in (100, 99):
        monkeypatch.setattr(budgets, "today", lambda day=day: day)
        with pytest.raises(OverBudget):
            ask(endpoint)
        assert (budget.is_spent, len(chat.requests)) == (True, 2)
    monkeypatch.setattr(budgets, "today", lambda: 101)
    assert (budget.is_spent, ask(endpoint)) == (False, "Yes.")
