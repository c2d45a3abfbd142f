"""The app behind nginx with HTTPS, set up with the server block in docs/how-to/share-the-app.md."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browsing import new_page, wait_until
from tests.drawing import write_slide
from tests.forking import ForkedApp

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
DOCS = Path(__file__).parents[3] / "docs" / "how-to" / "share-the-app.md"
# Chromium resolves this name to loopback by itself, and the app does not know it as its own.
HOST = "slides.localhost"

pytestmark = pytest.mark.skipif(
    not (NGINX and shutil.which("openssl")), reason="nginx or openssl is not installed"
)


def documented_server(replacements):
    block = re.search(r"```nginx\n(.*?)```", DOCS.read_text(), re.DOTALL)[1]
    for example, value in replacements.items():
        assert example in block
        block = block.replace(example, str(value))
    return block


@contextmanager
def nginx(app, folder):
    """Yield the address of a proxy for the app. It writes only to `folder`."""
    certificate, key, pid = folder / "slides.pem", folder / "slides.key", folder / "nginx.pid"
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN={HOST}".split()
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = documented_server(
        {
            "listen 443": f"listen 127.0.0.1:{port}",
            "slides.example.org": HOST,
            "/etc/ssl/slides.pem": certificate,
            "/etc/ssl/slides.key": key,
            "127.0.0.1:8501": f"127.0.0.1:{app.port}",
        }
    )
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    paths = "".join(f"{kind}_temp_path {folder / kind};\n" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off;\nmaster_process off;\npid {pid};\nevents {{}}\n"
        f"http {{\naccess_log off;\n{paths}{server}}}\n"
    )
    with subprocess.Popen([NGINX, "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            # It writes this file once it is listening.
            wait_until(lambda: pid.exists() or process.poll() is not None)
            assert process.poll() is None
            yield f"https://{HOST}:{port}"
        finally:
            process.kill()


@pytest.fixture
def visitor(browser):
    """A tab that accepts the test's own certificate."""
    page = new_page(browser, ignore_https_errors=True)
    yield page
    page.close()


def test_the_link_opens_pages_tiles_and_the_websocket_over_https(visitor, tmp_path, home):
    write_slide(tmp_path / "slides" / "open.tiff", mpp=None)  # Without a scale, it is not analysed.
    sockets = []
    visitor.on("websocket", lambda websocket: sockets.append(websocket.url))
    with (
        ForkedApp(home, "--share", "--slides", tmp_path / "slides") as app,
        nginx(app, tmp_path) as url,
    ):
        wait_until(lambda: "Whoever has the link" in app.log)
        token = re.search(r"\?token=(\S+)", app.log)[1]
        assert visitor.goto(url).status == 403
        expect(visitor.get_by_role("heading")).to_have_text("This app needs its link")

        with visitor.expect_response("**/tiles/**") as tile:
            visitor.goto(f"{url}/?token={token}")
        assert tile.value.url.startswith(url)
        assert (tile.value.status, tile.value.headers["content-type"]) == (200, "image/jpeg")
        expect(visitor.get_by_role("combobox", name="Slide")).to_have_value("open")
        assert sockets[0] == url.replace("https", "wss") + "/_stcore/stream"
        assert token not in visitor.url
        (cookie,) = (c for c in visitor.context.cookies() if c["value"] == token)
        assert cookie["secure"] and cookie["httpOnly"]

        visitor.goto(f"{url}/slides")
        expect(visitor.locator(".worklist .name")).to_have_text(["open"])
        app.kill()


def test_an_app_that_was_not_shared_refuses_the_proxy(visitor, tmp_path, home):
    with ForkedApp(home) as app, nginx(app, tmp_path) as url:
        # Under the app's own name, only the headers that the proxy adds give it away.
        for address in url, url.replace(HOST, "127.0.0.1"):
            assert visitor.goto(address).status == 403
            expect(visitor.get_by_role("heading")).to_have_text("This app is not shared")
        app.kill()
