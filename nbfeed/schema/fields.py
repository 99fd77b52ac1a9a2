"""A schema: ordered fields, and how a batch nests them."""

from collections.abc import Callable, ItemsView, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal

from nbfeed.findings.wording import counted, names, printable, quote
from nbfeed.schema.encodings import ANY_SHAPE, Encoding, Packing, can_hold
from nbfeed.schema.types import ColumnType, Shape, common_type

Form = Literal["dict", "array"]
Widen = Callable[[ColumnType, ColumnType], ColumnType | None]


class Role(StrEnum):
    """What a column is to a model, in the order of a batch's parts."""

    FEATURE = "feature"
    TARGET = "target"
    WEIGHT = "weight"


PLACE_OF = {role: place for place, role in enumerate(Role)}


@dataclass(frozen=True)
class Field:
    """One column of a schema.

    Attributes
    ----------
    name : str
        The column's name in batches and tables.
    dtype : str
        A NumPy name, or `text`, `bytes`, `decimal`, or `null` if every cell is missing.
    shape : tuple
        A cell's shape, with None for an axis of varying length.
    gaps : bool
        Whether some rows have no value.
    target : bool
        Whether it is a target, and not a feature.
    class_names : dict or None
        Each label's name, where they are known.
    """

    name: str
    type: ColumnType
    role: Role = Role.FEATURE
    encoding: Encoding = None
    # Set for a feature list whose key a context feature has too, and for a value of several keys.
    stored_key: str | None = None
    classes: tuple[tuple[int, str], ...] = ()
    content: str | None = None  # the cell kind that the source declares, such as "image"
    is_index: bool = field(default=False, compare=False, repr=False)  # a pandas index level

    @property
    def class_names(self) -> dict[int, str] | None:
        """Each label's name, where they are known."""
        return dict(self.classes) or None

    @property
    def label_names(self) -> dict[int, str] | None:
        """The `class_names`, if the cells are labels or lists of them, and not masks."""
        return None if self.content or len(self.shape) > 1 else self.class_names

    @property
    def is_image(self) -> bool:
        """Whether the source declares that it holds encoded images."""
        return self.content == "image"

    @property
    def key(self) -> str:
        """Its key in the records."""
        return self.name if self.stored_key is None else self.stored_key

    @property
    def dtype(self) -> str:
        """The type of its elements."""
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        """The shape of one cell."""
        return self.type.shape

    @property
    def gaps(self) -> bool:
        """Whether some rows have no value."""
        return self.type.has_missing

    @property
    def target(self) -> bool:
        """Whether it is a target."""
        return self.role is Role.TARGET

    @property
    def is_feature(self) -> bool:
        """Whether it is neither a target nor the weights."""
        return self.role is Role.FEATURE

    @property
    def raw(self) -> bool:
        """Whether it is stored as its exact bytes."""
        return self.encoding == "raw"

    @property
    def is_packed(self) -> bool:
        """Whether it is stored in another program's layout, which nbfeed only reads."""
        return isinstance(self.encoding, Packing)

    @property
    def is_exact(self) -> bool:
        """Whether it is stored in its own dtype, and not as an Example's int64 or float32."""
        return self.encoding not in (None, "sequence")

    @property
    def is_feature_list(self) -> bool:
        """Whether it is among a SequenceExample's feature lists."""
        encoding = self.encoding
        return encoding.is_feature_list if isinstance(encoding, Packing) else encoding == "sequence"


@dataclass(frozen=True, eq=False, repr=False)
class Schema(Mapping[str, Field]):
    """A mapping from column names to fields. In unchecked data, a name may repeat.

    `forms` has an entry for each part of a batch: a dict of columns, or one bare array.
    """

    fields: tuple[Field, ...]
    forms: Mapping[Role, Form] = field(default_factory=lambda: {Role.FEATURE: "dict"})

    def __getitem__(self, name: str) -> Field:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return (column.name for column in self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def items(self) -> ItemsView[str, Field]:
        return self._by_name.items()

    def __repr__(self) -> str:
        shown = [printable(column.name) for column in self.fields]
        width = min(max(map(len, shown), default=0), 40)
        lines = [
            f"{name:<{width}}  {', '.join(_description(column))}"
            for name, column in zip(shown, self.fields, strict=True)
        ]
        return "\n".join(lines) or "no columns"

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.fields if column.role is Role.FEATURE)

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.fields if column.role is Role.TARGET)

    @property
    def weights(self) -> str | None:
        return self.bare_name(Role.WEIGHT)

    @property
    def y(self) -> str | tuple[str, ...] | None:
        """The `y=` argument that selects these targets from a table."""
        bare = self.bare_name(Role.TARGET)
        return tuple(dict.fromkeys(self.targets)) or None if bare is None else bare

    def bare_name(self, role: Role) -> str | None:
        """The name of this role's column, if batches hold it as an array and not in a dict."""
        is_bare = self.forms.get(role) == "array"
        return next((f.name for f in self.fields if f.role is role), None) if is_bare else None

    def split(self, values: Sequence[Any]) -> tuple[Any, Any]:
        """`(x, y)` or `(x, y, weights)` from one value per field. `y` is None without targets."""
        parts = self.nest(values)
        return parts if len(self._parts) > 1 else (parts, None)

    def nest(self, values: Sequence[Any]) -> Any:
        """Arrange one value per field into a batch's tuple, dicts and arrays."""
        parts = [
            values[places] if isinstance(places, int) else {n: values[at] for n, at in places}
            for places in self._parts
        ]
        return tuple(parts) if len(parts) > 1 else parts[0]

    def select(self, wanted: Sequence[str] | None) -> "Schema":
        if wanted is None:
            return self
        for name in wanted:
            if name not in self:
                raise ValueError(
                    f"columns names {quote(name)}, but the records hold {names(self)}."
                )
        fields = tuple(self[name] for name in wanted)
        if not any(column.target for column in fields):  # weights would be taken for the target
            fields = tuple(replace(column, role=Role.FEATURE) for column in fields)
        roles = {column.role for column in fields}
        kept = {role: form for role, form in self.forms.items() if role in roles}
        return Schema(fields, {Role.FEATURE: "dict", **kept})

    @cached_property
    def _by_name(self) -> dict[str, Field]:
        first = {column.name: column for column in reversed(self.fields)}
        return {name: first[name] for name in self}

    @cached_property
    def _parts(self) -> list[int | list[tuple[str, int]]]:
        """For each part of a batch, the position of its one field, or its names and positions."""
        parts: list[int | list[tuple[str, int]]] = []
        for role in Role:
            places = [(f.name, at) for at, f in enumerate(self.fields) if f.role is role]
            if places or role is Role.FEATURE:
                parts.append(places[0][1] if places and self.forms[role] == "array" else places)
        return parts


def _description(column: Field) -> Iterator[str]:
    yield str(column.type)
    if column.gaps:
        yield "with missing values"
    if isinstance(column.encoding, str):
        yield column.encoding
    if column.content:
        yield f"{column.content}s"
    if column.classes:
        yield counted(len(column.classes), "class")
    if not column.is_feature:
        yield column.role


def common_field(first: Field, second: Field, widen: Widen = common_type) -> Field | None:
    """Merge the fields of one column from two parts of the data, or None if they conflict."""
    if (first.role, first.encoding) != (second.role, second.encoding):
        return None
    # A column that is already stored as exact bytes cannot be widened to another dtype.
    column_type = (
        replace(first.type, any_axis_may_vary=True) if first.encoding in ANY_SHAPE else first.type
    )
    shared = (common_type if first.is_exact else widen)(column_type, second.type)
    if shared is None or disputed_label(first, second) is not None:
        return None
    if first.encoding in ANY_SHAPE:
        shared = replace(
            shared, any_axis_may_vary=first.type.any_axis_may_vary or second.type.any_axis_may_vary
        )
    if first.encoding == "sequence":
        if not can_hold("sequence", shared):
            return None
        shared = as_steps(shared)
    classes = {*first.classes, *second.classes} if first.classes and second.classes else ()
    content = first.content if first.content == second.content else None
    return replace(first, type=shared, classes=tuple(sorted(classes)), content=content)


def as_steps(column_type: ColumnType) -> ColumnType:
    """The type as stored in a feature list, which does not record that steps are equally long."""
    if not column_type.varies_within:
        return column_type
    return replace(
        column_type, shape=(None, *column_type.shape[1:]), is_nested=True, container=None
    )


def disputed_label(first: Field, second: Field) -> int | None:
    """The first class label that the two fields name differently, or None."""
    second_names = dict(second.classes)
    return next(
        (label for label, name in first.classes if second_names.get(label, name) != name), None
    )


def common_schema(first: Schema, second: Schema, widen: Widen = common_type) -> Schema | None:
    """Merge the schemas of two parts of the data, or None if their columns conflict."""
    if first.fields == second.fields and first.forms == second.forms:
        return first
    if set(first) != set(second) or first.forms != second.forms:
        return None
    shared = [common_field(column, second[column.name], widen) for column in first.fields]
    fields = tuple(column for column in shared if column is not None)
    return replace(first, fields=fields) if len(fields) == len(shared) else None
