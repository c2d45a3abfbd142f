"""Telling the app's owner from the machine's other accounts."""

import os
import shutil
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager
from unittest.mock import Mock

import pytest

from tests.browsing import UPGRADE
from tests.forking import ForkedApp
from tpmil.ui.server import accounts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells accounts apart")

OWNER, COLLEAGUE = 60001, 60002


@pytest.fixture(autouse=True)
def untried():
    """What one test has made the system seem able to do must not reach the next."""
    accounts.can_tell_accounts.cache_clear()
    yield
    accounts.can_tell_accounts.cache_clear()


def family_of(host):
    """Skips the test if this machine lacks the address, as many containers lack IPv6."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, 0), family=family, dualstack_ipv6="ffff" in host).close()
    except (OSError, ValueError):
        pytest.skip(f"This machine has no address {host}")
    return family


@contextmanager
def connection(host="127.0.0.1", dialled=None):
    """The client's socket, and the addresses of both ends as the server sees them."""
    with (
        socket.create_server((host, 0), family=family_of(host)) as server,
        socket.socket(family_of(dialled or host)) as client,
    ):
        client.connect((dialled or host, server.getsockname()[1]))
        accepted, peer = server.accept()
        with accepted:
            yield client, (peer[:2], accepted.getsockname()[:2])


@pytest.mark.parametrize(
    ("host", "dialled"), [("127.0.0.1", None), ("::1", None), ("127.0.0.1", "::ffff:127.0.0.1")]
)
def test_a_connection_is_traced_to_its_account(host, dialled):
    with connection(host, dialled) as (_, ends):
        assert accounts.connection_uid(*ends) == os.geteuid()
        assert not accounts.is_foreign(*ends)


def test_a_connection_that_its_client_has_closed_is_not_taken_for_roots():
    with connection() as (client, ends):
        client.close()
        assert accounts.is_foreign(*ends)


def test_a_connection_that_is_gone_is_not_credited_to_a_listener_on_its_port():
    with connection() as (client, ends):
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()  # Without lingering, it is reset and leaves nothing behind.
        assert accounts.is_foreign(*ends)
        with socket.create_server(ends[0]):
            assert accounts.is_foreign(*ends)


@pytest.mark.parametrize(("uid", "foreign"), [(OWNER, False), (0, False), (COLLEAGUE, True)])
def test_only_the_owner_and_root_are_not_foreign(monkeypatch, uid, foreign):
    assert accounts.can_tell_accounts()
    monkeypatch.setattr("os.geteuid", lambda: OWNER)
    monkeypatch.setattr(accounts, "connection_uid", lambda client, server: uid)
    assert accounts.is_foreign(("127.0.0.1", 1), ("127.0.0.1", 2)) == foreign


def test_a_look_up_that_fails_after_the_start_refuses_the_connection(monkeypatch):
    assert accounts.can_tell_accounts()
    with connection() as (_, ends):
        monkeypatch.setattr("socket.socket", Mock(side_effect=OSError("Too many open files")))
        assert accounts.is_foreign(*ends)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sys.platform", "darwin"),
        ("platform.release", lambda: "6.6.87.2-microsoft-standard-WSL2"),
        ("socket.AF_NETLINK", 255),  # The kernel refuses this family, as a sandbox refuses netlink.
    ],
    ids=["macOS", "WSL", "sandbox"],
)
def test_a_system_that_cannot_tell_does_not_lock_the_owner_out(monkeypatch, name, value):
    with connection() as (client, ends):
        client.close()
        monkeypatch.setattr(name, value)
        assert not accounts.is_foreign(*ends)


@pytest.fixture(scope="module", params=["127.0.0.1", "::1"])
def private(request, tmp_path_factory):
    """The address of an app that is not shared."""
    if os.geteuid() != 0 or not shutil.which("curl"):
        pytest.skip("It takes root and curl to connect from another account")
    host = request.param
    name = f"[{host}]" if family_of(host) == socket.AF_INET6 else host
    with ForkedApp(tmp_path_factory.mktemp("home"), "--host", host) as app:
        yield f"http://{name}:{app.port}"
        app.kill()


def get(uid, url, **headers):
    """The status and the page that a process of this account is sent."""
    command = ["curl", "--disable", "--silent", "--dump-header", "-", "--noproxy", "*", url]
    command += [word for pair in headers.items() for word in ("--header", ": ".join(pair))]
    with subprocess.Popen(command, user=uid, cwd="/", stdout=subprocess.PIPE) as curl:
        status = int(curl.stdout.readline().split()[1])
        if status == 101:  # An open websocket would never end.
            curl.kill()
        return status, curl.stdout.read().decode(errors="replace")


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/", 200),
        ("/api/static/viewer/viewer.js", 200),
        ("/api/0123456789abcdef0123/tiles/0/0_0.jpg", 404),
        ("/_stcore/stream", 101),
    ],
)
def test_the_app_answers_its_owner_and_refuses_another_account(private, path, status):
    headers = UPGRADE if status == 101 else {}
    assert get(os.geteuid(), private + path, **headers)[0] == status
    assert get(COLLEAGUE, private + path, **headers)[0] == 403


def test_the_refusal_says_what_to_do(private):
    page = get(COLLEAGUE, private)[1]
    assert "belongs to another account" in page
    assert "tpmil app --share" in page
