"""Python lists in rows, which the default collate function turns into lists of columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

from nbfeed.findings import Finding, finding
from nbfeed.findings.wording import quote
from nbfeed.pipelines.frameworks.torch.loader import first_indices, is_a, workers_ended
from nbfeed.pipelines.frameworks.torch.trial import trial_loader
from nbfeed.pipelines.probing import Probing

_MAX_FIELDS = 4  # a row that is itself a list of no more numbers is taken for several fields


@dataclass(frozen=True)
class _ListInRow:
    """A list of numbers or strings in each row, at `path`. `lengths` are those in one batch."""

    path: tuple[Any, ...]
    lengths: frozenset[int]


def transposed_batch(probing: Probing, loader: Any) -> Iterator[Finding]:
    first = probing.first
    has_lists = any(key.rpartition("/")[2].isdigit() for _, key in first.first_batch.arrays)
    if loader.batch_sampler is None or not (has_lists or first.error is not None):
        return
    indices = None if is_a(loader.dataset, "IterableDataset") else first_indices(loader, 32)[:1]
    options = {"collate_fn": _Inspector(loader.collate_fn), "worker_init_fn": loader.worker_init_fn}
    second = trial_loader(loader, min(loader.num_workers, 1), indices, **options)
    with workers_ended(second) as begin_pass:
        try:
            row_lists: list[_ListInRow] = next(begin_pass(), [])
        except Exception:  # the first pass has reported it
            return
    for row_list in row_lists:
        yield (fault := _transposed(row_list, probing))
        probing.garbled_keys.update(fault.keys)
    if probing.garbled_keys:
        probing.left_out.append("the values of the transposed lists")


class _Inspector:
    """A collate function that returns the lists which the user's one transposes."""

    def __init__(self, collate: Any) -> None:
        self._collate = collate

    def __call__(self, rows: list[Any]) -> list[_ListInRow]:
        row_lists = [
            _ListInRow(path, frozenset(len(_at(row, path)) for row in rows))
            for path in _lists_in(rows[0], ())
        ]
        if getattr(self._collate, "__name__", "") == "default_collate":
            return row_lists
        batch = self._collate(rows)
        return [entry for entry in row_lists if _is_transposed(batch, entry, len(rows))]


def _lists_in(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    is_plain = isinstance(value, list) and bool(value) and all(map(_is_plain, value))
    if is_plain and (path or (len(value) > _MAX_FIELDS and len(set(map(type, value))) == 1)):
        yield path
    elif isinstance(value, Mapping | list | tuple):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _lists_in(part, (*path, key))


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value[:1]))
    return isinstance(value, Number | str)


def _at(value: Any, path: tuple[Any, ...]) -> Any:
    for key in path:
        value = value[key]
    return value


def _is_transposed(batch: Any, row_list: _ListInRow, rows: int) -> bool:
    try:
        value = _at(batch, row_list.path)
    except (LookupError, TypeError):
        return False
    is_list = isinstance(value, list) and {len(value)} == row_list.lengths and len(value) != rows
    return is_list and all(getattr(part, "shape", None) == (rows,) for part in value)


def _transposed(row_list: _ListInRow, probing: Probing) -> Finding:
    path, length = row_list.path, max(row_list.lengths)
    place = "row" + "".join(f"[{quote(key)}]" for key in path)
    if len(row_list.lengths) > 1:
        message = f"{place} is a Python list of varying length, which the default collate refuses"
        advice = "pass a collate_fn that pads, such as with torch.nn.utils.rnn.pad_sequence"
    else:
        message = (
            f"{place} is a Python list, so the default collate gives a list of {length:,} columns "
            f"in place of one tensor of shape (batch, {length})"
        )
        advice = (
            "return torch.tensor(values) from the dataset, or pass a collate_fn; for a Hugging "
            "Face dataset, call with_format('torch')"
        )
    return finding("transposed-batch", message, advice, keys=_keys_of(path, probing))


def _keys_of(path: tuple[Any, ...], probing: Probing) -> list[str]:
    """The columns that the list has become."""
    arrays, names = probing.first.first_batch.arrays, [str(key) for key in path]
    roles = list(probing.first.first_batch.forms)
    if len(roles) > 1 and path:
        role, names = roles[min(path[0], len(roles) - 1)], names[1:]
        return [key for r, key in arrays if r is role and key.split("/")[: len(names)] == names]
    return [key for _, key in arrays if key.split("/")[: len(names)] == names]
