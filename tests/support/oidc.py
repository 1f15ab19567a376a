"""An OAuth 2.0 token endpoint on loopback. Its tokens are unsigned, as Kafka's default validator wants."""

import json
import threading
import time
from base64 import b64decode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus

CLIENT_SECRET = "s3cret+/: é"


def unsigned_token(lifetime_seconds, **claims):
    now = time.time()
    parts = {"alg": "none"}, {"sub": "monitor", "iat": now, "exp": now + lifetime_seconds, **claims}
    return "".join(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


class TokenEndpoint:
    """A context manager. `forms` and `issued` list what it was asked and what it gave."""

    def __init__(self, lifetime_seconds=600):
        self.lifetime_seconds = lifetime_seconds
        self.forms, self.issued = [], []
        self.is_up = True
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.endpoint = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/token"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def settings(self, folder, secret=CLIENT_SECRET, **keys):
        """An `oidc` section of a config."""
        (folder / "client-secret").write_text(secret)
        login = {"client_id": "monitor", "client_secret": {"file": str(folder / "client-secret")}}
        return {"token_url": self.url, "scope": "kafka"} | login | keys

    def answer(self, authorization, form):
        self.forms.append(form)
        if not self.is_up:
            return 503, {}
        login = list(map(unquote_plus, b64decode(authorization.removeprefix("Basic ")).decode().split(":")))
        if login != ["monitor", CLIENT_SECRET] or form["grant_type"] != "client_credentials":
            return 401, {"error": "invalid_client", "error_description": f"{login} is wrong"}
        self.issued.append(unsigned_token(self.lifetime_seconds, scope=form["scope"]))
        return 200, {
            "access_token": self.issued[-1],
            "token_type": "Bearer",
            "expires_in": self.lifetime_seconds,
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        status, answer = self.server.endpoint.answer(self.headers["Authorization"], form)
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
