import importlib
import os
import subprocess
import sys
import textwrap
import time

import pytest

import nbfeed


def missing(what):
    """A skip on a laptop, and a failure in CI, where every tool must be there."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def needs(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        return missing(module)


def run_python(code, *args, check=True, **options):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert not check or done.returncode == 0, done.stderr
    return done


def codes(findings, *severities):
    listed = getattr(findings, "findings", findings)
    return [found.code for found in listed if not severities or found.severity in severities]


def alarms(findings):
    return codes(findings, "error", "warning")


def the(code, findings):
    (found,) = [f for f in getattr(findings, "findings", findings) if f.code == code]
    return found


def refusal(code, call, *args, **options):
    """The one finding of the DataError that the call must raise."""
    with pytest.raises(nbfeed.DataError) as caught:
        call(*args, **options)
    assert codes(caught.value) == [code]
    return caught.value.findings[0]


def wait_until(holds, seconds=120):
    """Returns the first true value of `holds()`."""
    deadline = time.monotonic() + seconds
    while not (value := holds()):
        assert time.monotonic() < deadline, "it never came to hold"
        time.sleep(0.01)
    return value
