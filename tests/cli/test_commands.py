import os
import pty
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import judge, wire
from support.cli import as_json, codes_of, run
from support.photos import class_folders, put

import nbfeed

FRAME = pd.DataFrame({"id": [2**62 + 1, 2, 3], "x": [0.5, 1.5, 0.25], "kind": ["b", "a", "b"]})
IN_EXCEL = FRAME.assign(id=[2**49 + 1, 2, 3])  # its numbers are doubles


def arrow_stream(name):
    table = pa.Table.from_pandas(FRAME)
    with pa.ipc.new_stream(name, table.schema) as writer:
        writer.write_table(table)


WRITERS = {
    "t.tsv": lambda name: FRAME.to_csv(name, sep="\t", index=False),
    "t.parquet": FRAME.set_axis([7, 3, 5]).to_parquet,
    "t.arrow": FRAME.to_feather,
    "t.arrows": arrow_stream,
    "t.jsonl": lambda name: FRAME.to_json(name, orient="records", lines=True),
    "t.jsonl.gz": lambda name: FRAME.to_json(name, orient="records", lines=True),
    "t.json": lambda name: FRAME.to_json(name, orient="records"),
    "t.xlsx": lambda name: IN_EXCEL.to_excel(name, index=False),
    "t.npy": lambda name: np.save(
        name, np.rec.fromarrays([list(c) for _, c in FRAME.items()], names=[*FRAME])
    ),
    "t.npz": lambda name: np.savez(name, **{key: np.array(list(c)) for key, c in FRAME.items()}),
}


@pytest.fixture
def records():
    return nbfeed.write_tfrecord("r.tfrecord", FRAME, "kind").paths[0]


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_table_is_checked_and_exported_as_from_python(name, tf):
    WRITERS[name](name)
    frame = IN_EXCEL if name == "t.xlsx" else FRAME
    report = as_json("check", name, "--target", "kind", "--strict")
    assert (report["ok"], report["findings"]) == (True, [])
    assert report["summary"]["id"]["max"] == frame["id"].max()
    message = as_json(
        "export", name, "out.tfr", "--target", "kind", "--shards", 2, "--compression", "GZIP"
    )
    assert judge.rows(tf, message["paths"], "GZIP") == [
        {"id": [row.id], "x": [row.x], "kind": [row.kind.encode()]} for row in frame.itertuples()
    ]
    assert nbfeed.open_tfrecord("out.tfr").schema["kind"].target


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "t.tsv"])
def test_a_cut_table_is_an_error_in_the_data(name):
    WRITERS[name](name)
    Path(name).write_bytes(Path(name).read_bytes()[:-20])
    assert codes_of("export", name, "out", exits=1) == ["misread-table"]
    assert os.listdir() == [name]


def test_a_pickle_is_never_loaded():
    np.savez("t.npz", cells=np.array([{}, 1], object))
    assert "'cells' is stored as a pickle" in run("check", "t.npz", exits=1).stdout


def test_a_parquet_folder_is_read_in_order_with_its_partitions_and_loses_no_column():
    for number in (10, 2):
        os.makedirs(f"t/part={number}")
        pq.write_table(pa.table({"n": [number]}), f"t/part={number}/0.parquet")
    run("export", "t", "out")
    assert nbfeed.read_tfrecord("out").to_dict("list") == {"n": [2, 10], "part": [2, 10]}
    pq.write_table(pa.table({"n": [1], "more": [1]}), "t/part=10/1.parquet")
    for call in (["check", "t"], ["export", "t", "again"]):
        assert "from row 2 on" in run(*call, exits=1).output


def test_a_parquet_folder_s_exports_and_notes_are_passed_over_but_no_other_table_is():
    os.makedirs("t/records")
    pq.write_table(pa.table({"n": [1, 2]}), "t/000000_0")
    pq.write_table(pa.table({"n": [3]}), "t/z.parquet")
    for name in ("README.md", "LICENSE"):
        Path("t", name).write_text("About the data")
    nbfeed.write_tfrecord("t/a.tfrecord", {"other": [7]})
    nbfeed.write_tfrecord("t/records/b", {"other": [7, 8]}, shards=2)
    run("export", "t", "out")
    assert nbfeed.read_tfrecord("out").to_dict("list") == {"n": [1, 2, 3]}
    Path("t/more.csv").write_text("n\n4\n")
    assert "more.csv" in run("check", "t", exits=1).stdout


def test_warnings_fail_only_when_strict_and_can_be_accepted():
    FRAME.assign(x=[1, None, 2]).to_parquet("t.parquet")
    assert (
        codes_of("check", "t.parquet")
        == codes_of("check", "t.parquet", "--strict", exits=1)
        == ["missing-values"]
    )
    run("check", "t.parquet", "--strict", "--ignore", "missing-values:x")
    assert "missing-values" in run("export", "t.parquet", "out").stderr


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("check absent.csv", "does not exist"),
        ("count absent", "No file"),
        ("check r.tfrecord --sep ;", "do not apply"),
        ("check t.parquet r.tfrecord", "for TFRecord files only"),
        ("export r.tfrecord r.tfrecord --overwrite", "the input itself"),
        ("export shards/data-00000-of-00002 shards/data-00001-of-00002 --overwrite", "a shard of"),
        ("export shards out --seed 1", "Pass one of them"),
        ("export t.docx out", "not named as a table"),
        ("check t.parquet --target knd", "which the table lacks. Did you mean 'kind'"),
        ("check t.parquet --sep ;", "do not apply"),
        ("check t.parquet --ignore nonsense", "--ignore holds"),
        ("export t.parquet r.tfrecord", "--overwrite"),
        ("export t.parquet t.parquet --overwrite", "writes TFRecord"),
        ("convert r.tfrecord out.csv", "writes Parquet"),
        ("export t.parquet no/folder", "Create it first"),
        ("export t.parquet out --shards 0", "--shards"),
        ("convert r.tfrecord t.parquet", "--overwrite"),
        ("convert *.tfrecord r.tfrecord --overwrite", "is a TFRecord file"),
    ],
)
def test_a_wrong_call_exits_with_2(records, call, message):
    FRAME.to_parquet("t.parquet")
    Path("t.docx").write_bytes(b"PK")
    os.mkdir("shards")
    nbfeed.write_tfrecord("shards/data", FRAME, shards=2, compression="gzip")
    assert message in run(*call.split(), exits=2).stderr


def test_record_files_are_checked_and_exported_byte_for_byte(tf):
    stored = [wire.example(z=wire.ints(n), a=wire.floats(1) if n else b"") for n in range(30)]
    wire.write("a.rec", *stored[:20])
    wire.write("b.rec", *stored[20:])
    assert codes_of("check", "*.rec") == ["missing-values", "id-column"]
    paths = as_json("export", "a.rec", "b.rec", "out.gz", "--shards", 4, "--target", "z")["paths"]
    assert judge.records(tf, paths, "GZIP") == stored
    paths = as_json("export", "out.gz", "mixed", "--shuffle", "--seed", 1)["paths"]
    order = nbfeed.Feed(range(30), shuffle=True, seed=1).rows(0)
    assert judge.records(tf, paths) == [stored[row] for row in order]
    assert nbfeed.open_tfrecord("mixed").schema["z"].target
    Path("b.rec").write_bytes(Path("b.rec").read_bytes()[:-3])
    assert codes_of("check", "b.rec", exits=1) == ["truncated-record", "constant-column"]
    assert codes_of("export", "b.rec", "cut", exits=1) == ["truncated-record"]
    assert as_json("export", "b.rec", "cut", "--skip-damaged")["rows"] == 9


@pytest.mark.parametrize("cell", [[], np.zeros((0, 2), "i2"), np.zeros((2, 0))])
def test_lists_that_are_always_empty_are_converted(cell):
    nbfeed.write_tfrecord("t", {"a": [cell, cell], "n": [1, 2]})
    run("convert", "t", "t.parquet")
    assert pq.read_table("t.parquet").to_pydict() == {
        "a": [np.asarray(cell).tolist()] * 2,
        "n": [1, 2],
    }


def test_the_commands_for_records(records, tf):
    assert run("count", records).stdout == "3\n"
    assert run("head", records, "-n", 1).stdout.split() == [
        "id",
        "x",
        "kind",
        str(2**62 + 1),
        "0.5",
        "b",
    ]
    assert [f["name"] for f in as_json("schema", records)["fields"] if f["target"]] == ["kind"]
    assert as_json("verify", records) == {"ok": True, "findings": []}
    dataset = judge.run_parse_code(run("code", records).stdout)
    assert [target.numpy() for _, target in dataset] == [b"b", b"a", b"b"]


def test_convert_keeps_types_missing_values_and_shapes():
    x = {
        "n": [2**60 + 1, None],
        "c": pd.Categorical(["b", "a"]),
        "when": pd.to_datetime(["2020-01-01", None], utc=True).as_unit("us"),
        "ragged": [[1, 2], []],
        "grid": np.arange(8, dtype="u1").reshape(2, 2, 2),
        "pairs": [[1.5, 2], None],
        "bytes": [b"\xff\0", b""],
    }
    nbfeed.write_tfrecord("r", x, shards=2, ignore=["missing-values"])
    assert as_json("convert", "r", "t.parquet")["rows"] == 2
    assert (
        pq.read_table("t.parquet").to_pylist() == nbfeed.open_tfrecord("r").to_arrow().to_pylist()
    )


def test_damage_exits_with_1_and_can_be_skipped(records):
    records.write_bytes(records.read_bytes()[:-3])
    for name in ("verify", "count", "schema", "code", "head"):
        assert "truncated-record" in codes_of(name, records, exits=1)
    assert "--skip-damaged" in run("convert", records, "t.parquet", exits=1).stderr
    assert not Path("t.parquet").exists()
    done = run("count", records, "--skip-damaged")
    assert (done.stdout, "Skipped 1 record" in done.stderr) == ("2\n", True)


def test_control_characters_do_not_reach_the_terminal():
    nasty = "\x1b]0;title\x07\x9b2J\r\u202e"
    pq.write_table(pa.table({nasty: [nasty, None], "list": [[nasty], []]}), "t.parquet")
    calls = [["check", "t.parquet"], ["export", "t.parquet", "\x1br", "--overwrite"]]
    for call in calls + [[name, "\x1br"] for name in ("head", "schema", "code")]:
        for flags in ([], ["--json"]):
            assert run(*call, *flags).output.replace("\n", "").isprintable()


def test_a_closed_pipe_is_quiet(records):
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "nbfeed", "head", records]
    done = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.slow
def test_progress_goes_to_a_terminal_s_stderr_only():
    FRAME.to_parquet("t.parquet")
    at_once = "import nbfeed.cli as c, nbfeed.runtime.progress as p; p._LONG_WORK_SECONDS = 0"
    command = [
        sys.executable,
        "-c",
        f"{at_once}; c.main()",
        "export",
        "t.parquet",
        "out",
        "--overwrite",
    ]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, check=True)
    os.close(terminal)
    assert b"rows/s" in os.read(screen, 4096)
    assert done.stdout.startswith(b"Wrote 3 rows")
    os.close(screen)


def test_the_version_names_the_codec(codec):
    assert run("--version").stdout == f"nbfeed {nbfeed.__version__}, {codec} codec\n"


def test_a_parquet_folder_s_keys_keep_their_leading_zeros():
    FRAME.assign(zip=["01234", "00501", "12345"]).to_parquet("t", partition_cols=["zip"])
    run("export", "t", "out")
    assert list(nbfeed.read_tfrecord("out")["zip"]) == ["00501", "01234", "12345"]


def test_head_outlines_records_that_are_no_examples():
    wire.write("log", wire.field(3, b"loss") + b"\x10\x07", b"words")
    done = run("head", "log", exits=1).stdout
    assert '  3: "loss"\n  2: 7\n\nrecord 1\n' in done
    assert "error[not-example]" in done
    message = as_json("head", "log", "-n", 1, exits=1)
    assert [outline.splitlines()[1:] for outline in message["outlines"]] == [['3: "loss"', "2: 7"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"a": 1}\n[1]\n', "line 2 is not an object"),
        ('{"a": "é"}'.encode("latin-1"), "--encoding"),
    ],
)
def test_json_lines_that_cannot_be_read_name_the_cause(content, message):
    Path("t.jsonl").write_bytes(content)
    assert message in run("check", "t.jsonl", exits=1).stdout


def test_an_export_never_replaces_its_input_under_another_name():
    FRAME.to_csv("blob", index=False)
    before = Path("blob").read_bytes()
    Path("t.csv").symlink_to("blob")
    assert "is the input itself" in run("export", "t.csv", "blob", "--overwrite", exits=2).stderr
    assert Path("blob").read_bytes() == before


def test_a_parquet_page_that_fails_its_checksum_stops_the_export():
    options = {"compression": None, "use_dictionary": False, "write_statistics": False}
    pd.DataFrame({"a": ["first", "other"]}).to_parquet(
        "t.parquet", write_page_checksum=True, **options
    )
    Path("t.parquet").write_bytes(Path("t.parquet").read_bytes().replace(b"other", b"otter"))
    assert "checksum" in run("export", "t.parquet", "out", exits=1).stderr
    assert not Path("out").exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_to_a_full_disk_is_one_line_and_exit_1():
    nbfeed.write_tfrecord("t", {"n": [1]})
    with open("/dev/full", "w") as full:
        call = [sys.executable, "-m", "nbfeed", "head", "t"]
        done = subprocess.run(call, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr == "Error: the output could not be written: No space left on device.\n"


def test_export_writes_a_split_whose_parts_appear_together():
    pd.DataFrame({"n": range(50), "k": [*"aaaab"] * 10}).to_csv("t.csv", index=False)
    flags = ["--split", "train=0.8", "--split", "test=0.2", "--stratify", "k", "--shuffle"]
    Path("d-test.tfr").write_bytes(b"precious")
    run("export", "t.csv", "d.tfr", *flags, exits=2)
    assert sorted(os.listdir()) == ["d-test.tfr", "t.csv"]

    run("export", "t.csv", "d.tfr", *flags, "--overwrite")
    train, test = (nbfeed.read_tfrecord(f"d-{name}.tfr") for name in ("train", "test"))
    assert sorted([*train.n, *test.n]) == list(range(50))
    assert (sorted(test.k), train.n.is_monotonic_increasing) == ([*"aaaaaaaabb"], False)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--split a=0.5", "add up to 0.5"),
        ("--split a=0.5 --split a=0.5", "a new name"),
        ("--split ../a=1", "a new name"),
        ("--group id", "belong to --split"),
    ],
)
def test_a_wrong_split_is_refused(records, flags, message):
    assert message in run("export", records, "d.tfr", *flags.split(), exits=2).stderr


def test_the_advice_for_bad_images_names_nothing_of_python():
    put(f"{class_folders()}/cat/empty.jpg", b"")
    assert "help: replace or remove them\n" in run("check", "photos").stdout
