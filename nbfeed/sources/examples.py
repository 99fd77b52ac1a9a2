"""An iterator of Examples. Their types come from all of them, so they go to a temporary file."""

import os
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nbfeed.findings.wording import quote
from nbfeed.records.framing import frame
from nbfeed.records.reading.data_set import DataSet
from nbfeed.records.reading.location import Location
from nbfeed.records.reading.scan import Options


def is_example(value: Any) -> bool:
    """Ours or TensorFlow's, which are different classes of the same name."""
    name = getattr(getattr(value, "DESCRIPTOR", None), "full_name", None)
    return name in ("tensorflow.Example", "tensorflow.SequenceExample")


def spooled(examples: Iterable[Any]) -> DataSet:
    descriptor, name = tempfile.mkstemp(prefix="nbfeed-examples-")
    path = Path(name)
    try:
        with open(descriptor, "wb") as file:
            for number, example in enumerate(examples):
                if not is_example(example):
                    raise TypeError(
                        f"x gives Examples, but its item {number} is {quote(example)}. "
                        "Leave out whatever is no Example."
                    )
                file.write(frame(example.SerializeToString(deterministic=True)))
        location = Location([path], True)
    except BaseException:
        path.unlink()
        raise
    location.label = "the Examples"
    weakref.finalize(location, _remove, path, os.getpid())
    return DataSet(location, Options(max_record_bytes=2**31), None)


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked worker, whose parent still reads it
        path.unlink(missing_ok=True)
