import pytest

from monitor.common.errors import ServiceError
from monitor.config.oidc import OidcSettings
from monitor.events.tokens import OidcClient, Token, TokenCache
from tests.support.oidc import TokenEndpoint


def test_a_token_is_renewed_half_way_and_outlasts_a_short_outage():
    now, asked, is_up = 0, [], True

    def fetch():
        asked.append(now)
        if not is_up:
            raise ServiceError("no token from the provider")
        return Token(f"made at {now}", now + 100)

    cache = TokenCache(fetch, lambda: now)
    seen = []
    for now, is_up in [(0, True), (49, True), (50, True), (100, False), (101, False)]:  # noqa: B007
        seen.append(cache.get().value)
    assert (seen, asked) == (["made at 0"] * 2 + ["made at 50"] * 3, [0, 50, 100])
    now = 150
    with pytest.raises(ServiceError, match="no token from the provider"):
        cache.get()
    now, is_up = 152, True
    assert cache.get().value == "made at 152"


def test_the_grant_and_its_refusal(tmp_path):
    with TokenEndpoint() as endpoint:
        token = OidcClient(OidcSettings(**endpoint.settings(tmp_path, audience="brokers"))).fetch()
        assert [token.value] == endpoint.issued
        assert endpoint.forms == [
            {"grant_type": "client_credentials", "scope": "kafka", "audience": "brokers"}
        ]
        wrong = OidcClient(OidcSettings(**endpoint.settings(tmp_path, "hunter2")))
        with pytest.raises(ServiceError, match=r"HTTP 401 'invalid_client'$"):
            wrong.fetch()
    with pytest.raises(ServiceError, match=f"no token from {endpoint.url}.*refused"):
        wrong.fetch()
