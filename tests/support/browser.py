"""Helpers for tests in a browser."""

import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PREFIX = "/tools/tidegauge"
_CUT_OFF = """() => {
    document.querySelectorAll("details").forEach(fold => fold.open = true);
    const parts = document.querySelectorAll("html, .scroll:not(:has(.confusion)), .clipped, .bars th");
    return [...parts].filter(part => part.scrollWidth > part.clientWidth + 1)
        .map(part => `${part.closest("section")?.dataset.key}: ${part.innerText.slice(0, 60)}`);
}"""


def cut_off(page):
    """With every fold open, the parts that are wider than their room. A confusion matrix may scroll."""
    return page.evaluate(_CUT_OFF)


@contextmanager
def proxy(port):
    """Yields the origin of a proxy that serves a loopback port under PREFIX, and a blank page at /."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(PREFIX):
                return self.answer(200 if self.path == "/" else 404, [("Content-Type", "text/html")], b"<p>")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            path = "/" + self.path.removeprefix(PREFIX).removeprefix("/")
            try:
                with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                    connection.request(self.command, path, body, headers)
                    response = connection.getresponse()
                    answer = response.status, response.getheaders(), response.read()
            except (OSError, HTTPException):
                answer = 502, [("Content-Type", "text/html")], b"<h1>Bad Gateway</h1>"
            return self.answer(*answer)

        def answer(self, status, headers, body):
            self.send_response_only(status)
            for name, value in headers:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
