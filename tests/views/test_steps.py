"""The Steps tab shows the same rows after each stage of a pipeline, and leaves no trace."""

import multiprocessing
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.tools import needs
from support.views import ask, explore, finding_filter, refused, shown

import nbfeed
from nbfeed.runtime.jobs import CELL_IS_RUNNING

N = np.arange(200, dtype=np.float32)


@pytest.fixture(autouse=True)
def patient_search(monkeypatch):
    """On a busy machine, the search for an error could run out of time."""
    monkeypatch.setattr("nbfeed.pipelines.tracing.walk.SEARCH_SECONDS", 100)


def steps(widget, **params):
    widget.report  # noqa: B018 - waits for the checks
    return ask(widget, "steps", **params)["steps"]


def steps_of(widget, code):
    """The tab after a click on the finding's Show in Steps."""
    widget.report  # noqa: B018 - waits for the checks
    (finding,) = [item for item in ask(widget, "findings")["items"] if item["code"] == code]
    assert "Steps" in finding["tabs"]
    return steps(widget, finding=finding["key"])


def chosen(view):
    return names(view)[view["chosen"]]


def names(view):
    return [stage["name"] for stage in view["stages"]]


def codes(view):
    return {s["name"]: [r["code"] for r in s["remarks"]] for s in view["stages"] if s["remarks"]}


def side(view, which, key=0):
    return [float(row[which]["cell"]["text"]) for row in view["batch"]["keys"][key]["rows"]]


def labels(view):
    return [int(row["label"].removeprefix("row ")) for row in view["batch"]["keys"][0]["rows"]]


def double_in_place(x):
    x["n"] = x["n"] * 2
    return x


def jitter(x, rng):
    return {"n": x["n"] + rng.random(len(x["n"]), np.float32)}


def test_a_feed_shows_the_batch_that_it_then_yields_after_each_step():
    feed = (
        nbfeed.Feed({"n": N}, batch_size=6, shuffle=True, seed=1).map(double_in_place).map(jitter)
    )
    widget = nbfeed.inspect(feed)
    first, last = (steps(widget, number=2, stage=stage) for stage in (1, 2))
    assert names(last) == ["source", "map(double_in_place)", "map(jitter)"]
    assert last["stages"][2]["keys"] == [["n", "float32 (6,)"]]
    assert side(first, "before") == labels(first)
    assert side(first, "after") == side(last, "before") == [2 * n for n in labels(first)]
    assert side(last, "after") == pytest.approx(list(feed)[2]["n"], rel=1e-5)
    assert last["batch"]["keys"][0]["summary"] == "changed in 6 of 6 rows"


def test_plain_data_has_neither_tab():
    assert not {"Steps", "Epochs"} & {*ask(nbfeed.inspect({"n": N}), "state")["tabs"]}


def test_the_slow_step_and_the_step_of_a_finding_stand_out():
    def slow(x):
        time.sleep(0.05)
        return x

    def spoil(x):
        return {"n": np.where(x["n"] == 150, np.inf, x["n"])}

    widget = nbfeed.inspect(nbfeed.Feed({"n": N}, batch_size=100).map(spoil).map(slow))
    view = steps(widget)
    assert [stage["is_slowest"] for stage in view["stages"]] == [False, False, True]
    assert list(codes(view)) == ["map(spoil)"] == [names(view)[view["chosen"]]]
    assert ask(widget, "findings")["items"][0]["tabs"] == ["Steps"]
    view = steps_of(widget, "non-finite")
    assert (view["number"], view["chosen"], 150 in labels(view)) == (1, 1, True)


def test_a_step_that_raises_is_shown_on_the_batch_where_it_does():
    def fussy(x):
        if 77 in x["n"]:
            raise KeyError("<b>77")
        return x

    widget = nbfeed.inspect(nbfeed.Feed({"n": N}, batch_size=5).map(fussy).map(jitter))
    view = steps(widget)
    assert (view["number"], view["chosen"], side(view, "before")) == (15, 1, [75, 76, 77, 78, 79])
    assert view["stages"][1]["error"].startswith("KeyError: '<b>77'")
    assert "raises KeyError: &#x27;&lt;b&gt;77" in ask(widget, "static")
    assert steps(widget, number=0)["stages"][1]["error"] is None


def test_the_words_and_the_ids_that_a_step_masks_are_marked():
    def mask(x):
        texts = np.array([text.replace("cat", "[MASK]") for text in x["text"]], object)
        return {"text": texts, "ids": np.where(x["ids"] == 6, 103, x["ids"])}

    data = {"text": ["the cat sat", "a dog ran"], "ids": np.array([[5, 6, 7], [8, 9, 7]])}
    view = steps(nbfeed.inspect(nbfeed.Feed(data).map(mask)))
    marked = [
        [word["text"] for word in row[which]["words"] if word["is_changed"]]
        for key in view["batch"]["keys"]
        for row in key["rows"]
        for which in ("before", "after")
    ]
    assert marked == [["cat"], ["[MASK]"], [], [], ["6"], ["103"], [], []]


class Compose:
    def __init__(self, *transforms):
        self.transforms = list(transforms)

    def __call__(self, x):
        for transform in self.transforms:
            x = transform(x)
        return x


class Numbers:
    def __init__(self, *transforms):
        self.transform = Compose(*transforms)

    def __len__(self):
        return len(N)

    def __getitem__(self, index):
        return self.transform(N[index]), index % 2


def noise(x):
    return x + np.float32(random.random())


def negate(x):
    return -x


def refuse_77(x):
    return x if x != 77 else {}["seventy-seven"]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_shows_its_sampler_each_transform_and_its_collating(workers):
    torch = needs("torch")
    dataset = Numbers(noise, negate)
    loader = torch.utils.data.DataLoader(dataset, 6, shuffle=True, num_workers=workers)
    widget, transform = nbfeed.inspect(loader), dataset.transform
    before = random.getstate(), torch.get_rng_state().tolist(), multiprocessing.active_children()
    noisy, negated, last = (steps(widget, number=3, stage=stage) for stage in (2, 3, 5))
    after = random.getstate(), torch.get_rng_state().tolist(), multiprocessing.active_children()
    assert after == before
    assert (dataset.transform, transform.transforms) == (transform, [noise, negate])
    assert names(last) == [
        *("RandomSampler", "Numbers, before its transform", "noise", "negate", "Numbers"),
        "default_collate",
    ]
    assert side(noisy, "before") == labels(noisy) == [int(x) for x in side(noisy, "after")]
    assert side(negated, "after") == side(last, "after") == [-x for x in side(noisy, "after")]
    assert labels(last) == [int(x) for x in -list(loader)[3][0]]


def test_a_transform_that_raises_shows_the_row_that_it_was_given():
    loader = needs("torch").utils.data.DataLoader(Numbers(refuse_77, negate), 20)
    view = steps(nbfeed.inspect(loader))
    assert codes(view) == {"refuse_77": ["input-fn-failed"]}
    (row,) = [row for row in view["batch"]["keys"][0]["rows"] if row["change"] == "failed"]
    assert (view["number"], row["label"], row["before"]["cell"]["text"]) == (3, "row 77", "77.0")


class Jitter:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, x):
        return x + self.rng.random(dtype=np.float32)


def numpy_noise(x):
    return x + np.float32(np.random.random())


def spoil_150(x):
    return np.float32(np.inf) if x == 150 else x


def seed_numpy(worker):
    np.random.seed(0)


@pytest.mark.parametrize(
    ("transforms", "worker_init_fn", "expected"),
    [
        ((noise, Jitter(), negate), None, "Jitter"),
        ((noise, Compose(negate, numpy_noise)), seed_numpy, "numpy_noise"),
    ],
)
def test_repeated_draws_point_at_the_transform_whose_generator_repeats(
    transforms, worker_init_fn, expected
):
    loader = needs("torch").utils.data.DataLoader(
        Numbers(*transforms), 50, num_workers=2, worker_init_fn=worker_init_fn
    )
    view = steps_of(nbfeed.inspect(loader), "repeated-randomness")
    assert codes(view) == {expected: ["repeated-randomness"]}
    assert chosen(view) == expected


def test_a_write_to_the_data_points_at_its_transform_and_is_undone():
    def halve(x):
        x /= 2
        return x

    class Rows:
        def __init__(self):
            self.rows, self.augment = np.outer(N, [1, 2]), Compose(np.ravel, halve, negate)

        def __len__(self):
            return len(self.rows)

        def __getitem__(self, index):
            return self.augment(self.rows[index])

    widget = nbfeed.inspect(needs("torch").utils.data.DataLoader(dataset := Rows(), 8))
    assert codes(steps_of(widget, "changed-in-place")) == {"halve": ["changed-in-place"]}
    assert "changed-in-place" in refused(widget, "epochs")
    np.testing.assert_array_equal(dataset.rows, np.outer(N, [1, 2]))


def test_a_shuffled_loader_s_rows_have_the_numbers_of_its_check_in_every_tab():
    torch = needs("torch")
    loader = torch.utils.data.DataLoader(Numbers(spoil_150, negate), 20, shuffle=True)
    widget = nbfeed.inspect(loader)
    assert widget.report.findings == nbfeed.check(loader).findings
    query = explore(widget, finding_filter(widget, "non-finite"))
    assert ask(widget, "page", query=query)["numbers"] == widget.selection.tolist() == [150]
    page = ask(widget, "page", start=ask(widget, "locate", row=7))
    assert (page["numbers"][0], shown(page)["features"][0]) == (7, "-7.0")
    assert "value: [-7" in str(ask(widget, "example", row=7)["lines"])
    assert f"<tr><th>{ask(widget, 'page')['numbers'][0]}</th>" in ask(widget, "static")
    page = ask(widget, "batch", number=3)["stages"][0]["page"]
    assert [abs(float(x)) for x in shown(page)["features"]] == [
        np.inf if label == "150" else int(label) for label in page["labels"]
    ]
    torch.rand(1)  # so the sampler now gives another order
    view = steps_of(widget, "non-finite")
    assert (chosen(view), 150 in labels(view)) == ("spoil_150", True)


def infinite_rows(view):
    rows = view["batch"]["keys"][0]["rows"]
    return [row["label"] for row in rows if "inf" in row["after"]["cell"]["text"]]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_finding_in_a_pipeline_of_single_rows_leads_to_its_row(shuffle):
    torch = needs("torch")
    loader = torch.utils.data.DataLoader(Numbers(spoil_150, negate), None, shuffle=shuffle)
    widget = nbfeed.inspect(loader)
    (row,) = next(f.rows for f in widget.report.findings if f.code == "non-finite")
    torch.rand(1)  # so the sampler now gives another order
    view = steps_of(widget, "non-finite")
    assert (chosen(view), infinite_rows(view)) == ("spoil_150", [f"row {row}"])


@pytest.mark.parametrize("workers", [0, 2])
def test_a_finding_leads_to_its_row_on_both_sides_of_a_collate_function_that_sorts(workers):
    torch = needs("torch")

    def largest_last(rows):
        return torch.utils.data.default_collate(sorted(rows))

    torch.manual_seed(0)
    widget = nbfeed.inspect(
        torch.utils.data.DataLoader(
            Numbers(spoil_150), 50, shuffle=True, num_workers=workers, collate_fn=largest_last
        )
    )
    (row,) = next(f.rows for f in widget.report.findings if f.code == "non-finite")
    torch.rand(1)  # so the sampler now gives another order
    view = steps_of(widget, "non-finite")
    assert (chosen(view), infinite_rows(view)) == ("spoil_150", ["index 150"])
    key = finding_filter(widget, "non-finite")[2][0]
    collated = steps(widget, finding=key, stage=len(view["stages"]) - 1)
    assert (row % 50, infinite_rows(collated)) == (49, [f"row {row}"])


def test_a_finding_leads_to_its_batch_where_the_dataset_makes_the_batches():
    batches = np.where(N == 150, np.inf, N).reshape(50, 4)
    dataset = [{"x": x, "y": np.arange(4)} for x in batches]
    view = steps_of(
        nbfeed.inspect(needs("torch").utils.data.DataLoader(dataset, None)), "non-finite"
    )
    assert infinite_rows(view) == ["index 37"]


def test_a_batch_sampler_that_refills_one_list_has_its_batches_shown():
    class Refilling:
        def __iter__(self):
            batch = []
            for start in range(0, 200, 5):
                batch[:] = range(start, start + 5)
                yield batch

    loader = needs("torch").utils.data.DataLoader(Numbers(spoil_150), batch_sampler=Refilling())
    widget = nbfeed.inspect(loader)
    assert next(f.rows for f in widget.report.findings if f.code == "non-finite") == (150,)
    assert labels(steps(widget, number=1)) == [5, 6, 7, 8, 9]


def test_running_again_checks_and_walks_the_pipeline_as_it_is_now():
    loader = needs("torch").utils.data.DataLoader(dataset := Numbers(spoil_150), 200)
    widget = nbfeed.inspect(loader)
    assert codes(steps(widget)) == {"spoil_150": ["non-finite"]}
    dataset.transform = Compose(negate)
    assert ask(widget, "run_again") is None
    view = steps(widget)
    assert (names(view)[2], codes(view)) == ("negate", {})

    factor = [2]
    widget = nbfeed.inspect(nbfeed.Feed({"n": N}).map(lambda x: {"n": x["n"] * factor[0]}))
    assert side(steps(widget), "after")[1] == 2
    factor[0] = 3
    ask(widget, "run_again")
    assert side(steps(widget), "after")[1] == 3


def test_a_stream_is_walked_in_a_worker_that_was_set_up_as_the_loader_says():
    torch, sets = needs("torch"), needs("support.loaders")
    loader = torch.utils.data.DataLoader(
        sets.Range(), 50, num_workers=2, worker_init_fn=sets.share_range
    )
    widget = nbfeed.inspect(loader)
    assert names(steps(widget, number=1)) == ["Range", "default_collate"]
    assert steps(widget, number=2)["note"] == "There is no such batch."


def test_a_stuck_stage_is_given_up_and_named():
    seconds = {}

    def wait(x):
        time.sleep(seconds.get(x, 0))
        return x

    widget = nbfeed.inspect(needs("torch").utils.data.DataLoader(Numbers(wait), 50), timeout=1)
    seconds[30] = 60
    view = steps(widget)
    assert (names(view)[view["chosen"]], view["batch"]["note"]) == ("wait", "It raised on row 30.")
    assert view["stages"][view["chosen"]]["error"].startswith("It did not finish in time.")
    assert "did not give these batches within 1 s" in refused(widget, "epochs")


def test_a_collator_that_masks_is_shown_as_text():
    torch, tokenizer = needs("torch"), needs("support.language").word_tokenizer()

    def mask(rows):
        ids = torch.tensor([row["input_ids"] for row in rows])
        return {"input_ids": ids.where(ids != 6, 3), "labels": ids.where(ids == 6, -100)}

    loader = torch.utils.data.DataLoader(
        [{"input_ids": [5, 6, n]} for n in range(7, 27)], 4, collate_fn=mask
    )
    text = steps(nbfeed.inspect(loader, tokenizer=tokenizer), stage=2)["batch"]["texts"][0]
    before, after = (
        [(s["text"].strip(), s["role"]) for s in text[n][0]["spans"]] for n in ("before", "after")
    )
    assert before == [("w5", "unlabelled"), ("w6", "unlabelled"), ("w7", "unlabelled")]
    assert after == [("w5", "masked"), ("<unk>", "trained"), ("w7", "masked")]


def test_a_dataset_shows_the_same_rows_behind_a_shuffle_and_a_random_map(tf):
    def add_noise(x):
        return x + tf.random.uniform((), 0, 0.9)

    def build():
        rows = tf.data.Dataset.from_tensor_slices(N).skip(50).map(add_noise).shuffle(150, seed=3)
        return rows.filter(lambda x: x < 190).batch(6).map(negate).prefetch(1)

    dataset, twin = build(), build()
    widget, first_epoch = nbfeed.inspect(dataset), [-b.numpy().astype(int) for b in build()]
    noisy, last = (steps(widget, number=2, stage=stage) for stage in (2, 6))
    assert names(last)[1:4] == ["skip(50)", "map(add_noise)", "shuffle(150)"]
    assert side(noisy, "before") == labels(noisy) == labels(last) == first_epoch[2].tolist()
    assert side(last, "before") == side(noisy, "after") == [-x for x in side(last, "after")]
    ask(widget, "epochs")
    nbfeed.inspect(twin)  # whose tabs stay closed
    assert [b.numpy().astype(int).tolist() for b in dataset] == [
        b.numpy().astype(int).tolist() for b in twin
    ]


def root(x):
    return (x - 3) ** 0.5


def checked(x):
    return needs("tensorflow").debugging.check_numerics(1 / (x - 77), "no inverse")


def test_a_finding_and_an_error_point_at_a_stage_of_a_dataset(tf):
    rows = tf.data.Dataset.from_tensor_slices(N)
    view = steps(nbfeed.inspect(rows.shuffle(9, 0).cache().map(negate).batch(8)))
    assert codes(view)["cache()"] == ["same-order"]
    view = steps(nbfeed.inspect(rows.map(root).map(negate).batch(8)))
    assert codes(view) == {"map(root)": ["missing-values", "duplicate-rows"]}
    view = steps(nbfeed.inspect(rows.map(checked).batch(8)))
    assert (names(view)[view["chosen"]], view["batch"]["note"]) == (
        "map(checked)",
        "It raised on row 77.",
    )
    assert view["stages"][1]["error"].startswith("InvalidArgumentError: no inverse")


def test_the_stages_before_one_that_regroups_rows_have_their_findings_and_errors(tf):
    rows = tf.data.Dataset.from_tensor_slices(N)
    widget = nbfeed.inspect(rows.map(root).batch(4).unbatch().map(negate).batch(8))
    view = steps_of(widget, "missing-values")
    assert chosen(view) == "map(root)"
    assert side(view, "before") == [0, 1, 2, 3]
    assert names(view)[2:4] == ["batch(4)", "unbatch()"]
    regrouped = steps(widget, stage=names(view).index("unbatch()"))["batch"]
    assert regrouped["keys"][0]["before"] is None
    assert "their own first rows" in regrouped["note"]

    windows = rows.map(checked).window(2).flat_map(lambda window: window).batch(8)
    view = steps(nbfeed.inspect(windows))
    assert (chosen(view), view["batch"]["note"]) == ("map(checked)", "It raised on row 77.")
    assert [stage["name"] for stage in view["stages"] if stage["error"]] == ["map(checked)"]

    view = steps(nbfeed.inspect(tf.data.Dataset.zip((rows.map(negate), rows)).batch(8)))
    assert names(view) == ["from_tensor_slices()", "map(negate)", "zip()", "batch(8)"]


def test_padding_is_marked_in_rows_of_several_lengths(tf):
    rows = tf.data.Dataset.range(1, 30).map(lambda n: {"ids": tf.range(n) + 1}).padded_batch(3)
    view = steps(nbfeed.inspect(rows), stage=2)
    assert [s["keys"] for s in view["stages"][1:]] == [
        [["ids", "int64 (?,)"]],
        [["ids", "int64 (3, 3)"]],
    ]
    words = [
        [word["is_changed"] for word in row["after"]["words"]]
        for row in view["batch"]["keys"][0]["rows"]
    ]
    assert words == [[False, True, True], [False, False, True], [False, False, False]]


def test_a_pipeline_is_not_read_again_beside_a_running_cell():
    widget = nbfeed.inspect(lambda: nbfeed.Feed({"n": N}))
    CELL_IS_RUNNING.set()
    try:
        with ThreadPoolExecutor() as pool:
            assert "using the pipeline" in pool.submit(refused, widget, "refresh").result()
            CELL_IS_RUNNING.clear()
            assert not pool.submit(ask, widget, "refresh").result()["has_changed"]
    finally:
        CELL_IS_RUNNING.clear()


def test_a_samplers_indices_label_the_datasets_rows_and_are_not_removed():
    torch = needs("torch")
    widget = nbfeed.inspect(torch.utils.data.DataLoader(Numbers(), batch_size=4))
    keys = steps(widget, stage=1)["batch"]["keys"]
    assert [key["change"] for key in keys] == ["alone", "alone"]
    assert [row["label"] for row in keys[0]["rows"]] == [f"row {n}" for n in range(4)]


def test_a_stuck_feed_is_not_told_to_pass_a_timeout_that_it_does_not_take(monkeypatch):
    seconds = [0]
    widget = nbfeed.inspect(nbfeed.Feed({"n": N}).map(lambda x: time.sleep(seconds[0]) or x))
    widget.report  # noqa: B018 - waits for the checks
    monkeypatch.setattr("nbfeed.views.tabs.tracing.DEFAULT_TIMEOUT", 0.2)
    seconds[0] = 60
    first_line = refused(widget, "epochs").split("\n")[0]
    assert first_line == "The pipeline did not give these batches within 0.2 s."
    with pytest.raises(TypeError, match="timeout"):
        nbfeed.inspect(nbfeed.Feed({"n": N}), timeout=100)
