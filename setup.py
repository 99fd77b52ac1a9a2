"""What pyproject.toml cannot say: the optional kernel, and the files that Jupyter looks for."""

import sys
from pathlib import Path

from setuptools import Extension, setup

KERNEL = Path("nbfeed/records/codec/kernel")

LAB_EXTENSION = Path("jupyter/labextension")


def jupyter_files() -> list[tuple[str, list[str]]]:
    built = sorted(path for path in LAB_EXTENSION.rglob("*") if path.is_file())
    if not built:
        raise FileNotFoundError(f"{LAB_EXTENSION} is empty. Run `npm run build` in labextension.")
    home = Path("share/jupyter/labextensions/nbfeed")
    return [
        ("etc/jupyter/jupyter_server_config.d", ["jupyter/server/nbfeed.json"]),
        *(((home / p.parent.relative_to(LAB_EXTENSION)).as_posix(), [p.as_posix()]) for p in built),
    ]


setup(
    data_files=jupyter_files(),
    ext_modules=[
        Extension(
            "nbfeed.records._kernel",
            sources=sorted(path.as_posix() for path in KERNEL.glob("*.c")),
            depends=sorted(path.as_posix() for path in KERNEL.glob("*.h")),
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            extra_compile_args=["/std:c11"]
            if sys.platform == "win32"
            else ["-std=c11", "-O3", "-fvisibility=hidden"],
            py_limited_api=True,
            optional=True,  # with no compiler, the reference codec runs
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
