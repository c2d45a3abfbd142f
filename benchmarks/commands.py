"""The command line and Python, start-up included, on small and large slides from a fresh seed.

python -m benchmarks.commands [--no-scaling]
"""

import os
import secrets
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from distributed import LocalCluster

from benchmarks.large_slides import tissue_block, write_encoded_slide, write_large_slide
from benchmarks.measuring import measure, scratch
from tpmil.files import demo_model_path
from tpmil.model.checkpoint import read_checkpoint, write_checkpoint

NOTEBOOK = """
import sys, time, tpmil
slide, model = tpmil.open_slide(sys.argv[1]), tpmil.load_model(sys.argv[2])
def timed(name, work):
    start, value = time.perf_counter(), work()
    print(f"{name} {time.perf_counter() - start:.2f} s", end="; ")
    return value
result = timed("analyse", lambda: tpmil.analyse(slide, model, features=sys.argv[3]))
for name in "table", "overlay", "umap":
    timed(name, getattr(result, name))
timed("similar", lambda: result.similar(0))
"""


def main(root, seed):
    # Taken now, because Dask will put its workers' settings into this process's environment.
    variables = dict(os.environ)

    def start_afresh():
        """Or the features that an earlier step made would be found, and nothing encoded."""
        shutil.rmtree(root / "home")

    def run(title, *arguments):
        result = measure(sys.executable, *arguments, cwd=root, env=variables)
        print(f"{title:<60}{result.seconds:8.2f} s{result.gigabytes:7.2f} GB", flush=True)
        return result

    def tpmil(title, line):
        return run(title, "-m", "tpmil", *line.split())

    block = tissue_block(root, seed)
    write_encoded_slide(root / "large.tiff", root / "features", block, (100_000, 80_000), 50_000)
    write_large_slide(root / "tenth.tiff", block, (31_600, 25_300), 5_000)
    demo = read_checkpoint(demo_model_path())
    write_checkpoint(replace(demo, classes=("A", "B", "C")), root / "second.safetensors")
    small = f"demo/slides/synthetic-{seed}-00.tiff"

    tpmil("--help", "--help")
    tpmil("demo, 8 slides", f"demo demo --count 8 --seed {seed}")
    tpmil("extract, those slides", "extract demo/slides --out features")
    tpmil("extract, when they are finished", "extract demo/slides --out features")
    start_afresh()
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        spread = f"extract demo/slides --out spread --scheduler {cluster.scheduler_address}"
        tpmil("extract, on one Dask worker, whose memory is not counted", spread)
    tpmil("train, on them", "train --features features --labels demo/labels.csv --out r --folds 2")
    start_afresh()
    tpmil("predict, small", f"predict {small} --out out")
    tpmil("predict, small and cached", f"predict {small} --out out")
    second = f"predict {small} --out out --model second.safetensors"
    tpmil("predict, under a second model", second)
    tpmil("predict, at an overlap of 0.5", f"predict {small} --out out --overlap 0.5")
    tpmil("  under a second model", f"{second} --overlap 0.5")
    for size, slide in ("small", small), ("large", "large.tiff"):
        given = f"predict {slide} --features features --out out"
        tpmil(f"predict from features, {size}", given)
        for exports in "png,geojson,report", "umap":
            tpmil(f"  with --export {exports}", f"{given} --export {exports}")
        features = f"features/{Path(slide).stem}.h5"
        notebook = run(f"Python, {size}", "-c", NOTEBOOK, slide, demo_model_path(), features)
        print(f"  {notebook.output}")
    if "--no-scaling" not in sys.argv:
        for name, count in ("tenth", 5_000), ("large", 50_000):
            tpmil(f"predict, {count:,} patches", f"predict {name}.tiff --out out --precision int8")
        cached = "predict large.tiff --out again --precision int8"
        tpmil("predict, 50,000 patches, from cached features", cached)


if __name__ == "__main__":
    with scratch() as root:
        main(root, secrets.randbelow(10**6))
