import subprocess
import sys
import zipfile
from pathlib import Path


def test_the_wheel_holds_the_whole_app(tmp_path):
    root = Path(__file__).parents[1]
    build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--quiet", "-w", tmp_path, root]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    code = "import tpmil.files; print(tpmil.files.app_dir())"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "site", text=True)
    app = Path(found.strip())
    assert app.is_relative_to(tmp_path)
    pages = [f"pages/{page.name}" for page in (root / "pages").glob("*.py")]
    for name in "app.py", ".streamlit/config.toml", "assets/demo.safetensors", *pages:
        assert (app / name).read_bytes() == (root / name).read_bytes()
    assert (app.parent / "ui/static/vendor/openseadragon.min.js").stat().st_size > 100_000
    assert (app.parent / "export/templates/report.html").is_file()
