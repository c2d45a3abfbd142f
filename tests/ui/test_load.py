"""Five browsers in use while a queue of 50 slides runs."""

import sys
from base64 import b64decode
from itertools import product

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from tests.browsing import App, go_to, new_page, open_folder
from tests.drawing import draw, write_slide
from tests.tasks import analysed
from tpmil.files import demo_model_path
from tpmil.render.wording import probability
from tpmil.slides.coordinates import Box
from tpmil.slides.slide import open_slide

COUNT = 50
FETCH_ALL = """addresses => Promise.all(addresses.map(async (address) => {
  const get = (end) => fetch(address.replace("thumbnail.jpg", end), { cache: "no-store" });
  const [tile, map] = [await get("tiles/8/0_0.jpg"), await get("map")];
  await tile.blob();
  return [tile.status, map.status === 200 ? (await map.json()).distances : map.status];
}))"""


# The worker is measured, so it must not end while the browsers are slow.
LASTING_WORKERS = (
    *(sys.executable, "-c"),
    "from tpmil.jobs import queue; queue.IDLE_SECONDS = 10**5; "
    "from tpmil.cli.main import main; main()",
)


@pytest.fixture
def own_app(browser, cohort, tmp_path):
    """Not a fork, whose memory would include what it inherits."""
    options = "--slides", cohort / "slides", "--model", demo_model_path()
    with App(tmp_path / "app", *options, program=LASTING_WORKERS) as app:
        yield app


@pytest.fixture
def answers(cohort, tmp_path):
    """What each slide says when it is analysed alone. Each is another bit of a demo slide."""
    sources, answers = sorted((cohort / "slides").iterdir()), []
    for n in range(COUNT):
        with open_slide(sources[n % 3]) as source:
            pixels = source.read(Box(1024 + 24 * n, 1024, 512, 256), (512, 256))
        answers.append(analysed(write_slide(tmp_path / "load" / f"s{n:02}.tiff", pixels)))
    return answers


def usage(process):
    return np.array([process.num_fds(), process.memory_info().rss / 1e6])


def test_nothing_fails_or_is_mixed_up_and_files_and_memory_level_off(
    own_app, browser, page, visit, answers, tmp_path
):
    def check_viewer(tab, n):
        said = answers[n].prediction and probability(answers[n].probabilities.max())
        verdict = f"{answers[n].prediction}, {said}" if said else "Unfamiliar"
        expect(tab.locator(".viewer .caption")).to_have_text(f"s{n:02} · {verdict}")

    def use_all(turn):
        """Each reader goes on a slide, and each tab asks for a tile and the map of ten slides."""
        for tab in readers:
            tab.keyboard.press("n")
        for number, tab in enumerate([page, *readers]):
            tab.evaluate(f"a => {{ window.asked = ({FETCH_ALL})(a); }}", addresses[number::5])
        for number, tab in enumerate([page, *readers]):
            for (tile, found), answer in zip(
                tab.evaluate("asked"), answers[number::5], strict=True
            ):
                assert tile == 200
                if found != 204 or turn > 2:
                    found = np.frombuffer(b64decode(found), "<f4")
                    assert found == pytest.approx(answer.distances.ravel(), rel=0.01)
        for number, tab in enumerate(readers):
            check_viewer(tab, 10 * number + turn)
        assert sum(file.path.endswith(".tiff") for file in server.open_files()) < COUNT / 2

    app, faults = own_app, []
    visit(tmp_path / "load")
    check_viewer(page, 0)
    server, worker = psutil.Process(app.process.pid), app.workers[0]
    worker_before = usage(worker)
    go_to(page, "Slides")
    rows = page.locator(".worklist button")
    expect(rows).to_have_count(COUNT)
    keys = rows.evaluate_all("rows => rows.map(row => row.dataset.value)")
    addresses = rows.locator("img").evaluate_all("images => images.map(image => image.src)")
    readers = [new_page(browser) for _ in range(4)]
    for number, tab in enumerate(readers):
        tab.on("pageerror", faults.append)
        tab.goto(f"{app.url}/?slide={keys[10 * number]}")
    for number, tab in enumerate(readers):
        check_viewer(tab, 10 * number)

    page.get_by_role("button", name="Analyse all").click()
    expect(page.get_by_text("in the queue")).to_be_visible()
    for turn in 1, 2:
        use_all(turn)
    expect(page.get_by_text(f"{COUNT} of {COUNT} analysed · 0 reviewed")).to_be_visible()
    expect(page.locator(".prediction")).to_have_text(
        [a.prediction for a in answers if a.prediction]
    )
    use_all(3)
    # The server's own caches are full by now. Slides that it has never seen must not add to them.
    server_before = usage(server)
    for path in (tmp_path / "load").iterdir():
        write_slide(tmp_path / "more" / path.name, draw((1024, 1024), seed=int(path.stem[1:])))
    open_folder(page, tmp_path / "more")
    expect(page.locator(".worklist .pill.new")).to_have_count(COUNT)
    for image in rows.locator("img").evaluate_all("images => images.map(image => image.src)"):
        for column, row in product(range(4), repeat=2):
            tile = image.replace("thumbnail.jpg", f"tiles/10/{column}_{row}.jpg")
            assert page.request.get(tile).ok
    # Each has 3 MB of tiles, and a dozen stay open. All 50 would be 150 MB, and as many files.
    assert (usage(server) - server_before < [25, 80]).all()
    assert (usage(worker) - worker_before < [25, 50]).all()
    for tab in readers:
        tab.close()
    assert not faults
    assert "Traceback" not in app.log
