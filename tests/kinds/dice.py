"""A made-up cell kind: throws of a die, such as `b"die:4"`.

Run as a script, it lists the kind, uses nbfeed as usual, and prints what it sees as JSON.
"""

import json

import numpy as np
from PIL import Image

import nbfeed
from nbfeed.accumulators.columns import ColumnCheck
from nbfeed.accumulators.rows import MatchingRows
from nbfeed.findings.catalogue import define
from nbfeed.kinds import KINDS
from nbfeed.kinds.drawing import Picture, data_url
from nbfeed.kinds.kind import BadCellError, CellKind, DerivedColumn, Measure

BAD_THROW = define("bad-throw", "warning", "A die shows more than six pips.")


def pips(cell):
    return int(cell[4:]) if isinstance(cell, bytes) and cell.startswith(b"die:") else 0


def pips_at(column, rows):
    return np.array([pips(cell) for cell in column.data.batch(rows)], int)


class _HighThrows(MatchingRows):
    def update(self, column, rows):
        self.add(pips_at(column, slice(0, column.data.length)) > 6, rows)


class BadThrows(ColumnCheck):
    accumulator = _HighThrows

    def findings(self, context):
        for key, rows in self.items():
            if rows.count:
                yield rows.finding(BAD_THROW, key, "has too many pips", "throw again")


class Dice(CellKind):
    noun = "throw"
    checks = export_checks = (BadThrows,)
    measures = (Measure("pips", counts="pip"),)

    def recognises(self, column):
        return pips_at(column, slice(0, min(column.data.length, 1))).any()

    def measure(self, cells):
        return {index: (n,) for index, n in enumerate(map(pips, cells.to_pylist())) if n}

    def derived_columns(self, table, key, first):
        (column,) = (column for column in table.columns if column.key == key)
        yield DerivedColumn("pips", "int64", 8, lambda rows: pips_at(column, rows))

    def draw(self, cell, side):
        if not (count := pips(cell)):
            raise BadCellError("is no throw")
        return Picture(data_url(Image.new("L", (count, 1))), f"{count} pips", count, 1)


def throws(numbers):
    return {"throw": [b"die:%d" % number for number in numbers]}


def observations():
    from support.views import ask, shown

    def findings(report):
        return {f.code: [f.message, f.rows] for f in report.findings}

    nbfeed.profile(throws([1, 2, 3] * 100)).save("dice.json")
    widget = nbfeed.inspect(throws([2, 5]))
    return {
        "sound": findings(nbfeed.check(throws([1, 6]))),
        "bad": findings(nbfeed.check(throws([1, 7, 1]))),
        "export": findings(nbfeed.write_tfrecord("dice.tfr", throws([1, 7]))),
        "same": findings(nbfeed.compare("dice.json", throws([1, 2, 3] * 100))),
        "shifted": findings(nbfeed.compare("dice.json", throws([4, 5, 6] * 100))),
        "page": shown(ask(widget, "page")),
        "tiles": ask(widget, "gallery", start=0)["tiles"],
    }


if __name__ == "__main__":
    KINDS.append(Dice())
    print(json.dumps(observations()))
