"""Advice as actions. `str` gives each in Python's terms; `cli/advice.py` gives them as flags."""

from dataclasses import dataclass

from nbfeed.findings.text import Part
from nbfeed.findings.wording import quote


@dataclass(frozen=True)
class Argument(Part):
    """The name of an argument. `is_for_reading` tells apart two arguments of one name."""

    name: str
    is_for_reading: bool = False

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Option(Part):
    """Pass a keyword argument. With no `value`, the user chooses one."""

    name: str
    value: bool | str | tuple[str, ...] | None = None

    def __str__(self) -> str:
        value = list(self.value) if isinstance(self.value, tuple) else self.value
        return f"{self.name}={'' if value is None else repr(value)}"


@dataclass(frozen=True)
class Value(Part):
    """The user's text, to be passed as an argument."""

    text: str

    def __str__(self) -> str:
        return repr(self.text)


@dataclass(frozen=True)
class Encode(Part):
    """Export with an encoding, for the column `key` if one is named."""

    encoding: str
    key: str | None = None

    def __str__(self) -> str:
        if self.key is None:
            return f"the {self.encoding!r} encoding"
        return f"encodings={{{quote(self.key)}: {self.encoding!r}}}"


@dataclass(frozen=True)
class ReadSplit(Part):
    """Read one split of a folder, by passing it to `function` if one is named."""

    split: str
    function: str | None = None

    def __str__(self) -> str:
        return f"split={quote(self.split)}" + (f" to {self.function}" if self.function else "")


@dataclass(frozen=True)
class ReadImages(Part):
    """Read a `folder` of images, with the path `labels` as the argument `option`."""

    folder: str
    option: str
    labels: str

    def __str__(self) -> str:
        return f"nbfeed.images({self.folder!r}, {self.option}={self.labels!r})"


@dataclass(frozen=True)
class ReadTable(Part):
    """Read a file as a table, and not as records."""

    function: str

    def __str__(self) -> str:
        return f"read it with {self.function}"


@dataclass(frozen=True)
class Shuffle(Part):
    """Shuffle the rows."""

    def __str__(self) -> str:
        return "with Feed(x, y, shuffle=True); a Feed can be exported too"


@dataclass(frozen=True)
class AbsentTarget(Part):
    """Name another target, since the data has no column `key`."""

    key: str

    def __str__(self) -> str:
        return f"y names the column {quote(self.key)}, which is not in x"


@dataclass(frozen=True)
class PythonOnly(Part):
    """A further way out, which only a Python program can take."""

    text: str

    def __str__(self) -> str:
        return self.text


OR_THE_REST = PythonOnly("; to read the rest, leave it out of columns=[...]")
