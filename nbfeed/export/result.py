"""What an export hands back."""

from dataclasses import dataclass, field
from pathlib import Path

from nbfeed.findings import Finding
from nbfeed.findings.report import verdict
from nbfeed.findings.wording import counted, quote_path, size
from nbfeed.records.parse_code import parse_code
from nbfeed.records.schema_file import SchemaFile


@dataclass(frozen=True, repr=False)
class ExportResult:
    """`paths` and `bytes` are those of the data files. `codec` is `kernel` or `reference`."""

    paths: list[Path]
    rows: int
    bytes: int
    findings: tuple[Finding, ...]
    codec: str
    _described: SchemaFile = field(compare=False)

    def parse_code(self) -> str:
        """TensorFlow source text that reads the export into `dataset`."""
        files = [(path, self._described.compression) for path in self.paths]
        return parse_code(self._described.schema, files)

    def __repr__(self) -> str:
        return (
            f"<ExportResult: {written(self)}; {verdict(self.findings).lower()}; {self.codec} codec>"
        )


def written(result: ExportResult) -> str:
    """`3 rows, 120 bytes, in 'a-00000-of-00002' and 1 more shard`."""
    first, *rest = result.paths
    more = f" and {counted(len(rest), 'more shard')}" if rest else ""
    return f"{counted(result.rows, 'row')}, {size(result.bytes)}, in {quote_path(first)}{more}"
