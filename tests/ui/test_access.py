import http.client

import pytest

from tpmil.ui.access import is_local


def status(app, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", app.port)
    connection.request("GET", path, headers=headers)
    return connection.getresponse().status


@pytest.mark.parametrize("path", ["/", "/_stcore/health", "/api/static/viewer.js"])
def test_every_route_refuses_a_foreign_host_or_origin(app, path):
    assert status(app, path) == 200
    assert status(app, path, Host="slides.example") == 403
    assert status(app, path, Origin="http://slides.example") == 403


def test_the_websocket_refuses_a_foreign_host(app):
    upgrade = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "A" * 22 + "==",
    }
    assert status(app, "/_stcore/stream", **upgrade) == 101
    assert status(app, "/_stcore/stream", Host="slides.example", **upgrade) == 403


def test_a_route_serves_only_what_a_page_has_shown(app):
    assert status(app, "/api/0123456789abcdef0123/tiles/0/0_0.jpg") == 404


@pytest.mark.parametrize(
    ("client", "host", "origin", "allowed"),
    [
        ("127.0.0.1", "localhost:8501", "http://localhost:8501", True),
        ("::1", "[::1]:8501", None, True),
        ("127.0.0.1", "localhost", None, True),
        ("127.0.0.1", "localhost.example:8501", None, False),
        ("127.0.0.1", "localhost:8501", "http://localhost:3000", False),
        ("127.0.0.1", "localhost:8501", "null", False),
        ("192.0.2.1", "localhost:8501", None, False),
    ],
)
def test_only_this_machine_at_its_own_name_is_local(client, host, origin, allowed):
    headers = [(b"host", host.encode())] + ([(b"origin", origin.encode())] if origin else [])
    assert is_local({"client": (client, 1), "headers": headers}) is allowed
