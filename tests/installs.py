"""Installing as users do, into an empty environment outside the checkout.

It takes minutes, so `make test` leaves this file out, and `make test-install` runs it.
"""

import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from playwright.sync_api import expect

from tests.browsing import App, chromium, go_to, new_page
from tpmil.tables import read_table

ROOT = Path(__file__).parents[1]


@dataclass(frozen=True, repr=False)
class Installs:
    program: Path
    from_wheel: dict[str, bytes]
    from_git: dict[str, bytes]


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


def installed_files(environment):
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    paths = filter(Path.is_file, [*packages.glob("tpmil/**/*"), *packages.glob("tpmil-*/METADATA")])
    return {path.relative_to(packages).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def installs(tmp_path_factory):
    """The wheel, and then the git URL in its place, so that the libraries are installed once."""
    sources, files = tmp_path_factory.mktemp("sources"), []
    # Not a folder that pytest keeps: it holds gigabytes.
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)  # It could put the checkout before the install.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Or each worker compiles torch.
        venv.create(folder, with_pip=True)
        scripts = Path(folder, "Scripts" if sys.platform == "win32" else "bin")
        for source in wheel(sources / "wheel"), git_url(sources / "git"):
            run(scripts / "pip", "uninstall", "--quiet", "--yes", "tpmil", cwd=sources)
            run(scripts / "pip", "install", "--quiet", "--no-compile", source, cwd=sources)
            files.append(installed_files(folder))
        yield Installs(scripts / "tpmil", *files)


def test_the_wheel_and_the_git_url_install_the_same_files(installs):
    """So it is enough to run one of them."""
    assert installs.from_wheel == installs.from_git


def test_an_install_has_every_module_script_style_and_template(installs):
    command = "git", "ls-files", "tpmil", "app.py", "pages", "assets", ".streamlit"
    tracked = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    wanted = {name if name.startswith("tpmil/") else f"tpmil/app/{name}" for name in tracked}
    wanted.add("tpmil/ui/shared/vendor/openseadragon.min.js")
    assert wanted - installs.from_wheel.keys() == set()


def test_an_install_shows_the_demo_and_analyses_a_real_slide(real_data, installs, tmp_path):
    program, slide = installs.program, real_data / "slides" / "CMU-1-Small-Region.svs"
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
