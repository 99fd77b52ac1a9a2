"""The result of an export."""

from dataclasses import dataclass, field
from typing import Any

from nbfeed.findings import Finding
from nbfeed.findings.report import verdict
from nbfeed.findings.wording import counted, quote_path, size
from nbfeed.records.label_map import label_map
from nbfeed.records.parse_code import parse_code
from nbfeed.schema.file import SchemaFile


@dataclass(frozen=True, repr=False)
class ExportResult:
    """What `write_tfrecord` wrote.

    Attributes
    ----------
    paths : list of Path
        The data files, in order. One in a store is no `Path`, but nbfeed takes it as one, and
        `str` gives its URL without credentials.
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
        files = [(path, self._schema_file.compression) for path in self.paths]
        return parse_code(self._schema_file.schema, files)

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
