"""What pyproject.toml cannot say: the optional kernel, and the files that Jupyter looks for."""

import sys
from pathlib import Path

from setuptools import Extension, setup

KERNEL = Path("nbfeed/records/kernel")

setup(
    ext_modules=[
        Extension(
            "nbfeed.records._kernel",
            sources=sorted(path.as_posix() for path in KERNEL.glob("*.c")),
            depends=[(KERNEL / "kernel.h").as_posix()],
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
