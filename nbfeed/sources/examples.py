"""An iterator of Examples as a source. They go to a temporary file, since types depend on all."""

import os
import tempfile
import weakref
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

from nbfeed.findings.errors import in_temporary_folder
from nbfeed.findings.wording import quote
from nbfeed.records.framing import frame
from nbfeed.records.reading.data_set import DataSet
from nbfeed.records.reading.location import Location
from nbfeed.records.reading.scan import Options
from nbfeed.sources.records import RecordSource


def is_example(value: Any) -> bool:
    """Whether the value is an Example or SequenceExample, of nbfeed's class or TensorFlow's."""
    name = getattr(getattr(value, "DESCRIPTOR", None), "full_name", None)
    return name in ("tensorflow.Example", "tensorflow.SequenceExample")


class ExampleSource(RecordSource):
    """Examples in a temporary file, which ends with this object. A pickle holds the records."""

    @classmethod
    def of(cls, examples: Iterable[Any], y: Any) -> "ExampleSource":
        return _spooled(map(_framed, count(), examples), y)

    def with_targets(self, y: Any) -> "ExampleSource":
        return self if y is None else ExampleSource(self.data, y)

    def __reduce__(self) -> tuple[Any, ...]:
        return _spooled, ([self.data.location.paths[0].read_bytes()], self._y)


def _framed(number: int, example: Any) -> bytes:
    if not is_example(example):
        raise TypeError(
            f"x gives Examples, but its item {number} is {quote(example)}. "
            "Leave out whatever is no Example."
        )
    return frame(example.SerializeToString(deterministic=True))


def _spooled(records: Iterable[bytes], y: Any) -> ExampleSource:
    descriptor, name = tempfile.mkstemp(prefix="nbfeed-examples-")
    path = Path(name)
    try:
        with in_temporary_folder("the Examples"), open(descriptor, "wb") as file:
            file.writelines(records)
        location = Location([path], is_one_named_file=True)
    except BaseException:
        path.unlink()
        raise
    location.label = "the Examples"
    weakref.finalize(location, _remove, path, os.getpid())
    return ExampleSource(DataSet(location, Options(max_record_bytes=2**31), None), y)


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked worker, whose parent still reads it
        path.unlink(missing_ok=True)
