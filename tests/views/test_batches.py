import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tools import codes
from support.views import ask, assert_code_reproduces, export, refused, shown

import nbfeed


@pytest.mark.slow
@given(st.integers(1, 40), st.integers(1, 25), st.integers(1, 3), st.booleans(), st.booleans())
def test_the_batch_on_screen_is_the_batch_that_iteration_yields(rows, size, epochs, shuffle, drop):
    x = {"id": np.arange(rows) + 2**60}
    widget = nbfeed.inspect(
        x, x["id"] % 3, batch_size=size, num_epochs=epochs, shuffle=shuffle, drop_remainder=drop
    )
    batches, feed_map = list(widget.feed), ask(widget, "feed_map")
    assert len(feed_map["batches"]) == len(batches) == ask(widget, "batch", number=0)["count"]
    for number, (features, target) in enumerate(batches):
        pages = [
            ask(widget, "batch", number=number, start=at)["stages"][0]["page"]
            for at in range(0, len(target), 10)
        ]
        assert [text for page in pages for text in shown(page)["id"]] == list(
            map(str, features["id"])
        )
        assert [int(row) for page in pages for row in page["labels"]] == list(
            features["id"] - 2**60
        )
        assert pages[0]["columns"][0]["type"] == f"int64 {target.shape}"
        assert feed_map["batches"][number]["counts"] == [
            (target == int(c)).sum() for c in feed_map["classes"]
        ]


def test_the_map_shows_sorted_classes_epochs_and_the_short_last_batch():
    one_hot = np.eye(2)[[0] * 5 + [1] * 5]
    feed_map = ask(nbfeed.inspect(np.arange(10), one_hot, batch_size=8, num_epochs=2), "feed_map")
    assert [batch["counts"] for batch in feed_map["batches"]] == [[5, 3], [5, 3], [0, 4]]
    assert feed_map["epochs"] == [10 / 24]


def test_the_map_of_a_skipped_feed_starts_in_a_later_epoch():
    feed = nbfeed.Feed(np.arange(10), batch_size=4, num_epochs=4).skip(3)
    feed_map = ask(nbfeed.inspect(feed), "feed_map")
    assert (feed_map["first_epoch"], feed_map["epochs"]) == (1, [8 / 28, 18 / 28])


def test_labels_of_shape_n_by_1_are_shown_as_such():
    page = ask(nbfeed.inspect({"a": [1, 2]}, np.array([[0], [1]])), "batch", number=0)["stages"][0][
        "page"
    ]
    assert (page["columns"][0]["type"], shown(page)["target"]) == ("int64 (2, 1)", ["[0]", "[1]"])


def test_a_mapped_feed_shows_before_and_after_and_a_failing_map_is_reported():
    feed = nbfeed.Feed({"a": np.array([2, 4], "f4")})
    before, after = ask(
        nbfeed.inspect(feed.map(lambda x: {"a": x["a"] / np.ones(2)})), "batch", number=0
    )["stages"]
    assert [stage["page"]["columns"][0]["type"] for stage in (before, after)] == [
        "float32 (2,)",
        "float64 (2,)",
    ]
    error = refused(nbfeed.inspect(feed.map(lambda x: x["b"])), "batch", number=0)
    assert error.startswith("KeyError: 'b'\nIn map(<lambda>), on batch 0")


def test_a_generator_s_batches_are_shown_for_each_host():
    def input_fn(params):
        while True:
            yield (
                {"host": np.full(2, params["context"].current_host + params["base"])},
                np.arange(2),
            )

    widget = nbfeed.inspect(input_fn, params={"base": 10}, batch_size=4, num_hosts=2, steps=5)
    ask(widget, "choose_host", host=1)
    batch = ask(widget, "batch", number=99)
    assert (batch["number"], shown(batch["stages"][0]["page"])["host"]) == (4, ["11", "11"])
    assert [item["counts"] for item in ask(widget, "feed_map")["batches"]] == [[1, 1]] * 5
    assert widget.feed is None
    assert "pass it to nbfeed.write_tfrecord" in refused(widget, "estimate", in_batch_order=False)
    failing = nbfeed.inspect(lambda: 1 / 0)
    assert codes(failing.report) == ["input-fn-failed"]
    assert ask(failing, "feed_map")["batches"] == []


def test_the_map_shows_the_labels_and_sizes_that_come_out_of_a_map():
    def even_rows_relabelled(x, y):
        return {"n": x["n"][::2]}, np.where(y[::2] < 2, "low", "high")

    feed = nbfeed.Feed({"n": np.arange(24), "k": np.arange(24) // 6}, "k", batch_size=10)
    feed_map = ask(nbfeed.inspect(feed.map(even_rows_relabelled)), "feed_map")
    assert (feed_map["target"], feed_map["classes"]) == ("k", ["high", "low"])
    assert [(b["rows"], b["counts"]) for b in feed_map["batches"]] == [
        (5, [0, 5]),
        (5, [4, 1]),
        (2, [2, 0]),
    ]


def test_large_batches_have_true_counts_and_26_classes_stay_separate():
    y = np.random.default_rng(0).integers(0, 26, 100_000)
    feed_map = ask(nbfeed.inspect(np.arange(len(y)), y, batch_size=4096), "feed_map")
    assert (feed_map["classes"], feed_map["coloured"]) == ([str(n) for n in range(26)], 26)
    assert feed_map["batches"][1]["counts"] == np.bincount(y[4096:8192]).tolist()
    assert feed_map["notes"] == []


def test_the_weights_and_the_target_are_on_every_page_of_a_wide_batch():
    feed = nbfeed.Feed({f"f{n}": [n, -n] for n in range(150)}, [0, 1])
    widget = nbfeed.inspect(feed.map(lambda x, y: (x, y, y + 0.5)))
    page = ask(widget, "batch", number=0, first_column=120)["stages"][1]["page"]
    assert list(shown(page).items())[:3] == [
        ("target", ["0", "1"]),
        ("weights", ["0.5", "1.5"]),
        ("f120", ["120", "-120"]),
    ]


def test_zoned_times_keep_their_zone_before_and_after_a_step():
    times = pd.to_datetime(["2024-03-01 09:00"]).tz_localize("Asia/Tokyo")
    widget = nbfeed.inspect(nbfeed.Feed({"at": times}).map(lambda x: x))
    pages = [stage["page"] for stage in ask(widget, "batch", number=0)["stages"]]
    assert [shown(page)["at"][0] for page in pages] == ["2024-03-01T09:00:00+09:00"] * 2


@pytest.mark.parametrize(("shards", "shared"), [(3, [0, 0, 0]), (2, [300, 0, 300])])
def test_natural_duplicates_are_not_rows_that_hosts_share(shards, shared):
    values = np.random.default_rng(0).integers(0, 400, 300 * shards)

    def input_fn(params):
        host_rows = values[params["context"].current_host % shards :: shards]
        return ({"n": part} for part in host_rows.reshape(-1, 10))

    hosts = ask(nbfeed.inspect(input_fn, batch_size=30, num_hosts=3), "host_map")["hosts"]
    assert [(host["rows"], host["shared"]) for host in hosts] == [(300, n) for n in shared]


def test_a_pipeline_s_weights_are_shown_and_are_not_a_feature():
    widget = nbfeed.inspect(lambda: [({"a": np.arange(2)}, np.ones(2), np.array([0.5, 2]))])
    page = ask(widget, "batch", number=0)["stages"][0]["page"]
    assert shown(page)["weights"] == ["0.5", "2.0"]
    assert list(shown(ask(widget, "page"))) == ["target", "a"]


def test_shards_that_no_host_reads_are_a_finding_and_empty_in_the_picture():
    def input_fn(params):
        feed = nbfeed.Feed(np.arange(16), batch_size=params["batch_size"])
        return feed.shard(8, params["context"].current_host)

    widget = nbfeed.inspect(input_fn, batch_size=4, num_hosts=4)
    assert "unread-rows" in codes(widget.report)
    host_map = ask(widget, "host_map")
    assert host_map["note"] == "the 16 source rows"
    readers = np.sum([host["readers"] for host in host_map["hosts"]], axis=0)
    assert readers.tolist() == [1, 1, 1, 1, 0, 0, 0, 0] * 2


def sequences():
    lengths = np.random.default_rng(0).lognormal(2, 0.6, 400).astype(int) + 1
    return {"t": [np.ones(n, int) for n in lengths], "w": lengths / 2, "k": np.arange(400) // 100}


def test_the_buffer_buckets_and_replicas_reach_the_feed_the_export_and_the_code():
    widget = nbfeed.inspect(data := sequences(), "k", weights="w", batch_size=16, shuffle=True)
    ask(widget, "set_options", shuffle_buffer="50", bucket="t", replicas="2", replica="1")
    assert "cannot be cut" in refused(widget, "set_options", batch_size="1")
    assert "bucket needs" in refused(widget, "set_options", bucket="w")
    page = ask(widget, "batch", number=3)["stages"][0]["page"]
    assert shown(page)["w"] == [str(weight) for weight in widget.feed.batch(3)[2]]
    assert [column["is_extra"] for column in page["columns"]] == [False, True, False]
    assert "replica 1 alone" in export(widget, "out.tfr", in_batch_order=True)["text"]
    assert_code_reproduces(widget, data=data)


def test_the_share_of_padding_is_that_of_the_padded_batches():
    feed = nbfeed.Feed(sequences(), "k", batch_size=16).pad({"t": 0}, max_length=20)
    widget = nbfeed.inspect(feed)
    for bucket in ("", "t"):
        ask(widget, "set_options", bucket=bucket)
        cells = np.concatenate([x["t_mask"].ravel() for x, _ in widget.feed])
        text = ask(widget, "feed_map")["padding"]
        assert float(text.split()[2][:-1]) == pytest.approx(100 - 100 * cells.mean(), abs=0.06)


def test_a_small_buffer_mixes_visibly_less_than_a_full_shuffle():
    widget = nbfeed.inspect(sequences(), "k", batch_size=16, shuffle=True, seed=0)
    for size, is_weak in (("10", True), ("", False)):
        ask(widget, "set_options", shuffle_buffer=size)
        origins = ask(widget, "feed_map")["batches"][0]["origins"]
        assert origins == (widget.feed.rows(0) * 1000 // 399).tolist()
        assert (max(origins) < 100) == ("weak-shuffle" in codes(widget.report)) == is_weak


def test_a_last_batch_that_is_too_small_for_the_replicas_is_mentioned():
    widget = nbfeed.inspect(np.arange(10), batch_size=4)
    ask(widget, "set_options", replicas="2")
    assert ask(widget, "batch", number=0)["left_out"] is None
    ask(widget, "set_options", replicas="3")
    assert "2 rows, too few for 3 replicas" in ask(widget, "batch", number=0)["left_out"]


def test_the_shuffle_switch_keeps_the_buffer():
    widget = nbfeed.inspect(np.arange(10), shuffle=True, shuffle_buffer=4)
    assert ask(widget, "set_options", shuffle=False)["options"]["shuffle_buffer"] == ""
    ask(widget, "set_options", batch_size="3")
    assert ask(widget, "set_options", shuffle=True)["options"]["shuffle_buffer"] == "4"
    ask(widget, "set_options", shuffle_buffer="")
    assert ask(widget, "set_options", seed="1")["options"]["shuffle_buffer"] == ""


def test_masks_are_not_counted_as_classes():
    masks = np.random.default_rng(0).integers(0, 5, (6, 8, 8))
    feed = nbfeed.Feed(np.zeros((6, 8, 8, 3)), masks, batch_size=2)
    for inspected in (feed, feed.map(lambda x, y: (x, y))):
        assert ask(nbfeed.inspect(inspected), "feed_map")["classes"] == []
    one_hot = nbfeed.inspect(np.zeros(6), np.eye(2)[[0, 1] * 3])
    assert ask(one_hot, "feed_map")["classes"] == ["0", "1"]


def test_the_checks_follow_the_size_of_the_batches():
    feed = nbfeed.Feed(np.arange(100.0), batch_size=32).map(lambda x: x.reshape(32, 1))
    widget = nbfeed.inspect(feed, drop_remainder=True)
    assert widget.report.ok
    ask(widget, "set_options", batch_size="16")
    assert "input-fn-failed" in codes(widget.report)
    assert not nbfeed.inspect(feed).report.ok
