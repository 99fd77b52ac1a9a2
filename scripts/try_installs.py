"""Install nbfeed as a stranger would, and do the main job with each installation.

Each goes into a new environment outside the checkout, with no Node on PATH. The job runs with
no extra installed, and JupyterLab is added afterwards.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
BUILD_TOOLS = ("git", "cc", "gcc", "clang", "as", "ld", "sh", "env", "uname", "basename", "sed")

MAIN_JOB = """
import importlib.util, sys, nbfeed
assert not {"numpy", "pandas", "pyarrow"} & set(sys.modules)
import numpy as np, pandas as pd
frame = pd.DataFrame({"size": [1.5, 2.5, 3.5], "id": [2**62, 1, 2], "kind": ["a", "b", "a"]})
assert not nbfeed.check(frame, [0, 1]).ok
widget = nbfeed.inspect(frame, "kind", batch_size=2)
assert widget.report.ok and len(widget.feed) == 2
result = nbfeed.write_tfrecord("data.tfrecord.gz", widget.feed, overwrite=True)
assert result.codec == sys.argv[1], result.codec
pd.testing.assert_frame_equal(nbfeed.read_tfrecord("data.tfrecord.gz"), frame)
nbfeed.profile(frame, "kind").save("profile.json")
assert nbfeed.compare("profile.json", (frame, "kind")).ok
pixels = {"image": np.zeros((2, 9, 9, 3), "uint8")}
nbfeed.write_tfrecord("images.tfrecord", pixels, encodings={"image": "jpeg"})
assert nbfeed.Feed("images.tfrecord").decode_images((4, 4)).batch(0)["image"].shape == (2, 4, 4, 3)
optional = "cv2 dask datasets fsspec jupyterlab keras simplejpeg tensorflow torch".split()
assert not [name for name in optional if importlib.util.find_spec(name)]
"""


def run(*command: object, **options: object) -> str:
    done = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}")
    return done.stdout


def try_install(folder: Path, requirement: str, has_compiler: bool) -> None:
    tools = folder / "tools"
    tools.mkdir(parents=True)
    for name in BUILD_TOOLS:
        is_compiler = name in ("cc", "gcc", "clang")
        if (program := shutil.which(name)) and (has_compiler or not is_compiler):
            (tools / name).symlink_to(program)
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    path = f"{folder / 'venv/bin'}{os.pathsep}{tools}"
    inside = {"cwd": folder, "env": os.environ | {"PATH": path}}
    pip = (sys.executable, "-m", "pip", "--python", folder / "venv/bin/python")
    run(*pip, "install", "--no-compile", f"nbfeed @ {requirement}", **inside)

    codec = "kernel" if has_compiler else "reference"
    run("python", "-c", MAIN_JOB, codec, **inside)
    assert f"{codec} codec" in run("nbfeed", "--version", **inside)
    assert run("nbfeed", "count", "data.tfrecord.gz", **inside) == "3\n"
    run(*pip, "install", "--no-compile", "jupyterlab", **inside)
    for listing in (("labextension", "list"), ("server", "extension", "list")):
        lines = [
            line for line in run("jupyter", *listing, **inside).splitlines() if "nbfeed" in line
        ]
        assert any("OK" in line for line in lines), lines
    shutil.rmtree(folder)
    print(f"{folder.name}: the main job ran on the {codec} codec, and both extensions are listed")


def main(work: Path) -> None:
    run("git", "clone", "--quiet", PROJECT, work / "clone")
    run(sys.executable, "-m", "build", "--outdir", work / "dist", work / "clone")
    (wheel,), (sdist,) = (work.glob(f"dist/*{suffix}") for suffix in (".whl", ".tar.gz"))
    copied = Path(shutil.copy(sdist, work))  # or pip would reuse the wheel that it built before
    ways = [
        (work / "wheel", wheel.as_uri(), True),
        (work / "sdist", sdist.as_uri(), True),
        (work / "git", f"git+{(work / 'clone').as_uri()}", True),
        (work / "sdist-with-no-compiler", copied.as_uri(), False),
    ]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda way: try_install(*way), ways))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
