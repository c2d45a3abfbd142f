"""Installing as users do, into an empty environment outside the checkout.

Each install takes minutes, so `make test` leaves this file out, and `make test-install` runs it.
"""

import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from playwright.sync_api import expect

from tests.browsing import App, chromium, go_to, new_page
from tpmil.tables import read_table

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--quiet", "-w", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """Of the files as they are now, committed or not, like the wheel."""
    run("git", "init", "--quiet", "--bare", folder)
    author = "-c", "user.name=tpmil", "-c", "user.email=tpmil@localhost"
    for command in ["add", "--all"], ["commit", "--quiet", "--message=Install"]:
        run("git", *author, f"--git-dir={folder}", f"--work-tree={ROOT}", *command, cwd=ROOT)
    return f"git+{folder.as_uri()}"


@pytest.fixture(params=[wheel, git_url])
def program(request, tmp_path):
    source = request.param(tmp_path / "source")
    with TemporaryDirectory() as folder:  # Not one that pytest keeps: it holds gigabytes.
        venv.create(folder, with_pip=True)
        scripts = Path(folder, "Scripts" if sys.platform == "win32" else "bin")
        run(scripts / "pip", "install", "--quiet", "--no-compile", source, cwd=tmp_path)
        yield scripts / "tpmil"


def test_an_install_shows_the_demo_and_analyses_a_real_slide(real_data, program, tmp_path):
    slide = real_data / "slides" / "CMU-1-Small-Region.svs"
    run(program, "predict", slide, "--out", "out", "--export", "png,report", cwd=tmp_path)
    (row,) = read_table(tmp_path / "out" / "predictions.csv").itertuples()
    assert row.status == "unfamiliar"  # It is skin, and the demo model knows drawn lung.
    assert len(read_table(tmp_path / "out" / slide.stem / "patches.csv")) > 20
    assert (tmp_path / "out" / slide.stem / "report.html").is_file()

    with App(tmp_path / "home", program=[program]) as app, chromium() as browser:
        page = new_page(browser)
        page.goto(app.url)
        expect(page.locator(".verdict h2")).to_have_text("Adenocarcinoma")
        expect(page.locator(".pane[aria-busy=false]").first).to_be_visible()
        page.wait_for_function("""() => {
            const map = document.querySelector("canvas.overlay");
            const { data } = map.getContext("2d").getImageData(0, 0, map.width, map.height);
            return data.some(Boolean);
        }""")
        go_to(page, "Slides")
        expect(page.locator(".worklist button").first).to_be_visible()
