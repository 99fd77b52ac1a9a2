"""Files that other projects wrote."""

import pandas as pd
import pytest
from support import judge
from support.judge import feature_values, plain
from support.tools import codes, refusal

import nbfeed

pytestmark = pytest.mark.filterwarnings("error::nbfeed.DataWarning")

EXAMPLES = {
    "tfx-taxi/*": "GZIP",
    "spotify-iris/*": "",
    "ydf/adult_test.recordio.gz": "GZIP",
    "ydf/toy*": "GZIP",
    "baskerville-mm10/*": "ZLIB",
    "t2r/*": "",
    "detext/*": "",
    "gdmix/*": "",
}


def as_stored(cell):
    if isinstance(cell, list):
        return [as_stored(item) for item in cell]
    return cell.encode() if isinstance(cell, str) else cell


def tensorflow_rows(tf, corpus, pattern):
    for record in judge.records(tf, sorted(corpus.glob(pattern)), EXAMPLES[pattern]):
        message = tf.train.SequenceExample.FromString(record)
        row = {key: feature_values(feature) for key, feature in message.context.feature.items()}
        for key, steps in message.feature_lists.feature_list.items():
            row[key] = [feature_values(step) or [] for step in steps.feature]
        yield row


@pytest.mark.parametrize("pattern", EXAMPLES)
def test_values_are_those_that_tensorflow_reads(tf, codec, corpus, pattern):
    expected = list(tensorflow_rows(tf, corpus, pattern))
    records = nbfeed.open_tfrecord(corpus / pattern)
    table = records.to_arrow()
    assert records.verify().findings == ()
    assert len(records) == len(records.to_pandas()) == len(expected) > 0
    assert set(table.column_names) == {key for row in expected for key in row}
    for key, field in records.schema.items():
        theirs = [row.get(key) for row in expected]
        if not field.shape:
            theirs = [cell[0] if cell else None for cell in theirs]
        assert plain(as_stored(table[key].to_pylist())) == plain(theirs), key


@pytest.mark.parametrize("pattern", EXAMPLES)
def test_the_parse_code_reads_other_writers_files(tf, corpus, pattern):
    records = nbfeed.open_tfrecord(corpus / pattern)
    parsed = judge.run_parse_code(records.parse_code()).take(100)
    for row, expected in zip(parsed, tensorflow_rows(tf, corpus, pattern), strict=False):
        for key, values in expected.items():
            if values:
                assert plain(row[key]) == plain(values if records.schema[key].shape else values[0])
            elif key in row and not records.schema[key].shape:
                assert not row[f"{key}_present"]
    assert sum(1 for _ in parsed) == min(100, len(records))


def test_the_adult_file_equals_its_csv(corpus):
    csv = pd.read_csv(corpus / "ydf/adult_test.csv")
    frame = nbfeed.read_tfrecord(corpus / "ydf/adult_test.recordio.gz")
    assert frame.shape == csv.shape == (9769, 15)
    for key in csv:
        assert frame[key].fillna("").tolist() == csv[key].fillna("").tolist(), key


@pytest.mark.parametrize(("folder", "count"), [("agents", 1203), ("ranking", 10), ("magenta", 3)])
def test_other_protos_are_counted_and_verified_but_not_read(codec, corpus, folder, count):
    records = nbfeed.open_tfrecord(corpus / folder)
    assert len(records) == count
    report = records.verify()
    assert (codes(report), report.findings[0].count) == (["not-example"], count)
    refusal("not-example", records.to_pandas)
