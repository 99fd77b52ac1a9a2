"""The `CellKind` of masks."""

from dataclasses import replace
from typing import Any

from nbfeed.columns import Column, Rows, Table
from nbfeed.findings import DataError
from nbfeed.kinds.drawing import Overlay, Picture
from nbfeed.kinds.kind import BadCellError, CellKind
from nbfeed.kinds.masks import drawing
from nbfeed.kinds.masks.blur import Verdict, judge
from nbfeed.kinds.masks.checks import DecodedMasks, MaskFiles, Masks
from nbfeed.kinds.masks.columns import is_declared, is_named, masks_in
from nbfeed.kinds.masks.converted import ConvertedMasks
from nbfeed.kinds.masks.pixels import IGNORE, as_grey_png, class_numbers
from nbfeed.schema.fields import Field


class MaskKind(CellKind):
    noun = "mask"
    checks = (Masks,)
    export_checks = (MaskFiles,)
    decoded_checks = (DecodedMasks,)

    def recognises(self, column: Column) -> bool:
        return is_declared(column.field)

    def is_declared(self, field: Field) -> bool:
        return is_declared(field)

    def file_names(self, table: Table, key: str, rows: Rows) -> list[str | None]:
        files = next(column.data.files for column in table.columns if column.key == key)
        return super().file_names(table, key, rows) if files is None else list(files.paths[rows])

    def for_export(self, table: Table) -> Table:
        """Masks that the parse code decodes become grey PNGs, since TensorFlow applies palettes."""
        if not any(field.content and is_named(field) for field in table.schema.fields):
            return table
        has_image = any(field.is_image and not is_named(field) for field in table.schema.fields)

        def stored(column: Column) -> Column:
            field = column.field
            is_mask = is_declared(field) or (has_image and field.is_image and is_named(field))
            if not is_mask or field.shape or field.encoding or column.data.fault:
                return column
            grey = ConvertedMasks(column.data, as_grey_png)
            return Column(replace(field, content="mask"), grey, column.origin)

        return table.with_columns(map(stored, table.columns))

    def draws_by_column(self, field: Field) -> bool:
        return is_declared(field)

    def draw(self, cell: Any, side: int) -> Picture:
        return drawing.draw(class_numbers(cell), side)

    def overlays(self, table: Table, key: str, side: int) -> list[Overlay | None]:
        pairs = masks_in(table)
        mask = next((m for m, image in pairs if key in (m.key, image and image.key)), None)
        if mask is None:
            return super().overlays(table, key, side)
        overlays = [_overlay(mask, row, side) for row in range(table.rows)]
        labels = {entry.label for overlay in overlays if overlay for entry in overlay.legend}
        if labels - {0, IGNORE}:  # beside 0 alone, 255 is the foreground
            for entry in (e for overlay in overlays if overlay for e in overlay.legend):
                entry.name = entry.name or ("ignore" if entry.label == IGNORE else None)
        return overlays


def _overlay(mask: Column, row: int, side: int) -> Overlay | None:
    is_sure = is_named(mask.field)
    try:
        values = class_numbers(mask.data.batch(slice(row, row + 1))[0])
        if (values.dtype.kind == "f" or not is_sure) and judge(values)[0] is Verdict.SOFT:
            return None
        return drawing.overlay(values, side, mask.field.class_names or {})
    except (BadCellError, DataError) as error:
        problem = error if isinstance(error, BadCellError) else "cannot be read"
        return Overlay(None, [], 0, f"The mask {problem}.") if is_sure else None
