import psutil
import pytest
import streamlit as st
from starlette.responses import Response
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from tests.browsing import UPGRADE, request
from tests.drawing import write_slide
from tpmil.cli.main import main
from tpmil.ui.server import access, welcome

TOKEN = "a-token-for-the-tests"
COOKIE = f"tpmil-8501={TOKEN}"


@pytest.mark.parametrize("path", ["/", "/_stcore/health", "/api/static/viewer/viewer.js"])
def test_every_route_refuses_a_foreign_host_or_origin(app, path):
    assert request(app, path).status == 200
    assert request(app, path, Host="slides.example").status == 403
    assert request(app, path, Origin="http://slides.example").status == 403


def test_the_websocket_refuses_a_foreign_host_or_origin(app):
    assert request(app, "/_stcore/stream", **UPGRADE).status == 101
    assert request(app, "/_stcore/stream", Host="slides.example", **UPGRADE).status == 403
    assert request(app, "/_stcore/stream", Origin="http://localhost:1", **UPGRADE).status == 403


def test_the_app_listens_on_loopback_and_prints_only_its_own_greeting(app):
    sockets = psutil.Process(app.process.pid).net_connections()
    assert [s.laddr.ip for s in sockets if s.status == "LISTEN"] == ["127.0.0.1"]
    assert f"{app.url}/\n" in app.log
    assert "Streamlit app" not in app.log


def test_a_route_serves_only_what_a_page_has_shown_and_takes_no_path(app, tmp_path):
    slide = str(write_slide(tmp_path / "a.tiff"))
    for key in "0123456789abcdef0123", slide, slide.replace("/", "%2F"):
        assert request(app, f"/api/{key}/tiles/0/0_0.jpg").getheader("content-type") != "image/jpeg"
    assert request(app, "/api/0123456789abcdef0123/tiles/0/0_0.jpg").status == 404
    for path in "../access.py", "%2E%2E/access.py", slide:
        assert request(app, f"/api/static/{path}").status in (400, 404)


def test_the_app_takes_no_uploads(app, page):
    frames = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda f: frames.append(f)))
    page.goto(f"{app.url}/evaluation")
    page.get_by_role("button", name="Add results").wait_for()
    sessions = (ForwardMsg.FromString(f).new_session.initialize.session_id for f in frames)
    xsrf = next(c["value"] for c in page.context.cookies() if c["name"] == "_streamlit_xsrf")
    answer = page.request.put(
        f"{app.url}/_stcore/upload_file/{next(filter(None, sessions))}/a",
        headers={"X-Xsrftoken": xsrf},
        multipart={"a": {"name": "a.txt", "mimeType": "text/plain", "buffer": b"a"}},
    )
    assert answer.status == 413


@pytest.fixture
def own_account(monkeypatch):
    """The gate takes the connections that `answer` makes up for the owner's."""
    monkeypatch.setattr(access, "is_foreign", lambda client, server: False)


def answer(token, address="/", client="127.0.0.1", scheme="http", **headers):
    """The status and headers that the gate, or else the app behind it, sends."""
    path, _, query = address.partition("?")
    headers = {"host": "localhost:8501"} | headers
    scope = {
        "type": "http",
        "scheme": scheme,
        "path": path,
        "query_string": query.encode(),
        "client": (client, 1),
        "server": ("127.0.0.1", 8501),
        "headers": [(k.replace("_", "-").encode(), v.encode()) for k, v in headers.items()],
    }
    sent = []

    async def send(message):
        sent.append(message)

    with pytest.raises(StopIteration):  # Driven by hand, since Playwright has the event loop.
        access.Gate(Response(), token)(scope, None, send).send(None)
    return sent[0]["status"], {k.decode(): v.decode() for k, v in sent[0]["headers"]}


@pytest.mark.parametrize(
    ("call", "status"),
    [
        ({"origin": "http://localhost:8501"}, 200),
        ({"client": "::1", "host": "[::1]:8501"}, 200),
        ({"host": "localhost"}, 200),
        ({"host": "localhost.example:8501"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"client": "192.0.2.1"}, 403),
        ({"x_forwarded_for": "127.0.0.1"}, 403),
        ({"x_forwarded_host": "slides.example"}, 403),
        ({"forwarded": "for=192.0.2.1"}, 403),
        ({"x_real_ip": "192.0.2.1"}, 403),
        ({"via": "1.1 proxy"}, 403),
    ],
)
def test_without_a_token_only_this_machine_gets_in_and_no_proxy(own_account, call, status):
    assert answer("", **call)[0] == status


@pytest.mark.parametrize(
    ("call", "status"),
    [
        ({}, 403),
        ({"address": "/?token="}, 403),
        ({"address": "/?token=%C3%A9"}, 403),
        ({"address": f"/?token={TOKEN[:-1]}"}, 403),
        ({"cookie": COOKIE + "x"}, 403),
        ({"cookie": COOKIE}, 200),
        ({"cookie": COOKIE, "address": "/?token=of-an-earlier-start"}, 303),
        ({"cookie": COOKIE, "origin": "http://localhost:3000"}, 403),
        ({"cookie": COOKIE, "host": "a.example", "origin": "https://a.example", "via": "p"}, 200),
    ],
)
def test_with_a_token_nobody_gets_in_without_it(call, status):
    assert answer(TOKEN, **call)[0] == status


def test_another_account_gets_in_only_with_the_token_of_a_shared_app(monkeypatch):
    monkeypatch.setattr(access, "is_foreign", lambda client, server: True)
    assert answer("")[0] == 403
    assert answer("", "/?token=", cookie="tpmil-8501=")[0] == 403
    assert answer(TOKEN, cookie=COOKIE)[0] == 200


@pytest.mark.parametrize(
    ("address", "location"),
    [("/?", "./"), ("/slides?slide=1&", "./slides?slide=1"), ("//a.example?", "./a.example")],
)
def test_the_token_moves_from_the_address_to_a_cookie(address, location):
    status, headers = answer(TOKEN, f"{address}token={TOKEN}")
    assert (status, headers["location"]) == (303, location)
    assert headers["set-cookie"] == f"{COOKIE}; HttpOnly; Path=/; SameSite=lax"
    assert "Secure" in answer(TOKEN, f"{address}token={TOKEN}", scheme="https")[1]["set-cookie"]


@pytest.fixture
def options(monkeypatch):
    """Streamlit's settings, for a test to change."""
    options = {"server.address": "127.0.0.1", "server.port": 8501}
    monkeypatch.setattr(st, "get_option", options.get)
    monkeypatch.setattr("os.environ", {})
    return options


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "", None, "192.0.2.1", "lab.example"])
def test_any_address_but_loopback_gets_a_new_token(options, address):
    token = access.token.__wrapped__
    assert not token()
    options["server.address"] = address
    assert len(token()) >= 32
    assert token() != token()


def test_share_asks_for_a_token_on_loopback_too_and_a_weak_one_is_refused(options, monkeypatch):
    tokens = []
    monkeypatch.setattr("sys.argv", [])
    monkeypatch.setattr("tpmil.cli.app._import_side_by_side", lambda: None)
    monkeypatch.setattr(
        "runpy.run_module", lambda *_, **__: tokens.append(access.token.__wrapped__())
    )
    with pytest.raises(SystemExit, match="0"):
        main(["app", "--share"])
    assert len(tokens[0]) >= 32
    for weak in "", "secret":
        monkeypatch.setenv("TPMIL_TOKEN", weak)
        with pytest.raises(SystemExit, match="at least 16"):
            main(["app", "--share"])


@pytest.mark.parametrize(("token", "opened"), [("", ["http://127.0.0.1:8501/"]), (TOKEN, [])])
def test_a_browser_is_opened_but_never_given_the_token(options, monkeypatch, token, opened):
    links = []
    monkeypatch.setattr("webbrowser.open", links.append)
    monkeypatch.setattr("threading.Thread.start", lambda thread: thread.run())
    welcome.greet(token, [])
    assert links == opened


@pytest.mark.parametrize(
    ("token", "can_tell", "warned"), [("", True, False), ("", False, True), (TOKEN, False, False)]
)
def test_the_greeting_warns_if_other_accounts_can_get_in(
    options, monkeypatch, capsys, token, can_tell, warned
):
    options["server.headless"] = True
    monkeypatch.setattr(welcome, "can_tell_accounts", lambda: can_tell)
    welcome.greet(token, [])
    assert ("they can open it too" in capsys.readouterr().out) == warned
