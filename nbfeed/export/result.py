"""The result of an export."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nbfeed.findings import Finding
from nbfeed.findings.report import verdict
from nbfeed.findings.wording import counted, quote_path, size
from nbfeed.records.label_map import label_map
from nbfeed.records.parse_code import Files, parse_code
from nbfeed.schema.fields import common_schema
from nbfeed.schema.file import SchemaFile
from nbfeed.schema.types import common_batch_type


@dataclass(frozen=True, repr=False)
class ExportResult:
    """What `write_tfrecord` wrote.

    Attributes
    ----------
    paths : list of Path
        The data files, in order. A file in an object store is not a `Path`, but nbfeed accepts it
        as a path, and `str` gives its URL without credentials.
    rows : int
        The records in all of them.
    bytes : int
        Their size on disk.
    findings : tuple of Finding
        The warnings and notes that were not accepted with `ignore`.
    codec : {"kernel", "reference"}
        Whether the fast C codec wrote them, or the one on protobuf.
    """

    paths: list[Any]
    rows: int
    bytes: int
    findings: tuple[Finding, ...]
    codec: str
    _schema_file: SchemaFile = field(compare=False)

    def parse_code(self) -> str:
        """Write the TensorFlow code that parses the export.

        Returns
        -------
        str
            Source text that needs only TensorFlow, and defines an unbatched `dataset`.
        """
        return parse_code(self._schema_file.schema, _files_of(self))

    def label_map(self, key: str | None = None) -> str:
        """Write the class names as a label map of the Object Detection API.

        Parameters
        ----------
        key : str, optional
            The column of labels, if several have class names.

        Returns
        -------
        str
            Protobuf text, with one `item` for each class.
        """
        return label_map(self._schema_file.schema, key)

    def __repr__(self) -> str:
        outcome = verdict(self.findings).lower()
        return f"<ExportResult: {summary_of(self)}; {outcome}; {self.codec} codec>"


def summary_of(result: ExportResult) -> str:
    """A summary such as `3 rows, 120 bytes, in 'a-00000-of-00002' and 1 more shard`."""
    first, *rest = result.paths
    more = f" and {counted(len(rest), 'more shard')}" if rest else ""
    return f"{counted(result.rows, 'row')}, {size(result.bytes)}, in {quote_path(first)}{more}"


def split_parse_code(parts: Mapping[str, ExportResult]) -> str | None:
    """Parse code whose types fit every part of a split, or None if the parts' columns conflict."""
    filled = [part for part in parts.values() if part.rows] or list(parts.values())
    schema = filled[0]._schema_file.schema
    for part in filled[1:]:
        if (shared := common_schema(schema, part._schema_file.schema, common_batch_type)) is None:
            return None
        schema = shared
    return parse_code(schema, {name: _files_of(part) for name, part in parts.items()})


def _files_of(result: ExportResult) -> Files:
    return [(path, result._schema_file.compression) for path in result.paths]
