"""Requests to a server on loopback."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit


def call(url, path, body=None, token=None, method=None, headers=()):
    """The response, with its `body`, `text` and any `json`. A body that is not bytes goes as JSON."""
    headers = dict(headers)
    if token:
        headers["Authorization"] = f"Bearer {token}"
    if isinstance(body, dict | list):
        body = json.dumps(body).encode()
        headers.setdefault("Content-Type", "application/json")
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
        response = connection.getresponse()
        response.body = response.read()
        response.text = response.body.decode(errors="backslashreplace")
    if response.headers["Content-Type"] == "application/json":
        response.json = json.loads(response.text)
    return response
