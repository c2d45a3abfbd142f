"""How long the Feature space page and the search take, in Chromium, on real TCGA features.

TPMIL_TEST_DATA=... python -m benchmarks.feature_space
"""

import os
import secrets
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from playwright.sync_api import expect
from sklearn.manifold import trustworthiness

import tpmil
from benchmarks.demo_app import NEXT
from benchmarks.measuring import peak_memory, report, scratch, timed
from tests.browsing import UMAP_SHOWN, App, chromium, go_to, new_page, pick
from tpmil.model.run import load_model
from tpmil.progress import ignore_progress

PATCHES, SLIDES, RUNS = 20_000, 25, 3
STOCK = """
import sys, time, numpy, umap
vectors, start = numpy.load(sys.argv[1]), time.perf_counter()
numpy.save(sys.argv[1], umap.UMAP().fit_transform(vectors))
print(1000 * (time.perf_counter() - start))
"""
# The time between frames while the mouse drags the plot.
PAN = """async () => {
  const area = document.querySelector(".nsewdrag"), box = area.getBoundingClientRect(), gaps = [];
  const at = (i) => ({bubbles: true, buttons: 1, clientX: box.x + 3 * i + 9, clientY: box.y + 99});
  const fire = (type, i) => {
    const { clientX, clientY } = at(i);
    document.elementFromPoint(clientX, clientY).dispatchEvent(new MouseEvent(type, at(i)));
  };
  fire("mousedown", 0);
  for (let i = 1, last = performance.now(); i <= 60; i++) {
    fire("mousemove", i);
    await new Promise(requestAnimationFrame);
    gaps.push(performance.now() - last);
    last = performance.now();
  }
  fire("mouseup", 60);
  return gaps;
}"""


def prepare(root, seed):
    """A briefly trained model, and slides that each hold 20,000 different region vectors."""
    data, rng = Path(os.environ["TPMIL_TEST_DATA"], "tcga_lung"), np.random.default_rng(seed)
    inputs = data / "pt_files", data / "labels.csv"
    tpmil.train(*inputs, root / "run", folds=2, epochs=3, progress=ignore_progress)
    vectors = torch.cat([torch.load(path) for path in sorted(data.glob("pt_files/*.pt"))]).float()
    (root / "slides").mkdir()
    torch.save(vectors[:100].clone(), root / "slides" / "first.pt")
    for number in range(SLIDES):
        chosen = vectors[rng.permutation(len(vectors))[:PATCHES]]
        # The slides share vectors, and points that coincide would be easier to draw.
        jitter = 0.02 * vectors.std(0) * torch.randn_like(chosen)
        torch.save(chosen + jitter, root / "slides" / f"s{number:02}.pt")


def redrawn(page, action):
    """Do something that brings another picture, and wait until that is drawn."""
    old = page.locator(".explorer").get_attribute("data-sample")
    action()
    page.wait_for_selector(f"{UMAP_SHOWN}:not([data-sample='{old}'])")


def against_stock(root, page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Table").click()
    ours = pd.read_csv(download.value.path()).dropna(subset="slide_id")[["umap_x", "umap_y"]]
    features = torch.load(root / "slides" / f"s{RUNS - 1:02}.pt")
    vectors = load_model(root / "run").model.network.project(features).numpy()
    # Numba keeps what it compiles on disk, so a first use needs an empty folder for that.
    variables = os.environ | {"NUMBA_CACHE_DIR": str(root / "numba")}
    for use in "its first use", "a later process":
        np.save(root / "stock.npy", vectors)
        command = [sys.executable, "-W", "ignore", "-c", STOCK, root / "stock.npy"]
        report(f"Stock UMAP in {use}", [float(subprocess.check_output(command, env=variables))])
    for name, points in ("ours", ours.to_numpy()), ("stock", np.load(root / "stock.npy")):
        score = trustworthiness(vectors[:5000], points[:5000], n_neighbors=15)
        print(f"Trustworthiness on 5,000 of the patches, {name}: {score:.4f}")


def main(root, page):
    page.wait_for_selector(UMAP_SHOWN)
    fresh, cached, searches = [], [], []
    for _ in range(RUNS):
        with timed(fresh):
            redrawn(page, page.locator(NEXT).first.click)
    report("20,000 patches are scored, embedded and drawn", fresh)
    against_stock(root, page)
    for target in ".st-key-previous-slide button", NEXT, ".st-key-previous-slide button":
        with timed(cached):
            redrawn(page, page.locator(target).first.click)
    report("A cached embedding shows", cached)

    page.get_by_role("button", name="UMAP").click()
    redrawn(page, lambda: pick(page, "Patches at most", "100,000"))
    page.keyboard.press("Escape")
    with timed(large := []):
        redrawn(page, page.get_by_text("All slides").click)
    expect(page.get_by_text("100,000 of the")).to_be_visible()
    report("100,000 patches of 26 slides are embedded and drawn", large)
    page.get_by_role("button", name="Pan").click()
    page.wait_for_timeout(3000)
    report("A frame, while 100,000 points are panned", page.evaluate(PAN))

    go_to(page, "Prototypes")
    for number in range(RUNS + 1):
        button = page.locator(".like").nth(number)
        button.hover()
        page.wait_for_timeout(2000)
        with timed(searches):
            button.click()
            page.wait_for_selector(".st-key-similar-elsewhere .tile")
        page.keyboard.press("Escape")
    report("The first search of 500,000 patches, which indexes them", searches[:1])
    report("A search of 500,000 patches", searches[1:])


if __name__ == "__main__":
    with scratch() as root, chromium() as browser:
        prepare(root, secrets.randbelow(10**6))
        model = root / "run" / "model.safetensors"
        with App(root / "home", "--slides", root / "slides", "--model", model) as app:
            page = new_page(browser)
            page.set_default_timeout(600_000)
            page.goto(f"{app.url}/feature_space")
            with peak_memory(app.process.pid) as samples:
                main(root, page)
            print(f"The server and its workers held {max(samples):.2f} GB at most")
