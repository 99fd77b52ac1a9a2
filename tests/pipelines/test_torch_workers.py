"""Workers of a DataLoader that repeat rows are found, and sound ones are not."""

import pytest
from support.tools import alarms, codes, the

from nbfeed import check, check_input_fn
from nbfeed.pipelines.frameworks import pipeline_of

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.mark.parametrize(
    ("noise", "options"),
    [
        (None, {}),
        ("numpy", {}),
        ("torch", {"labels": False}),
        ("entropy", {}),
        (None, {"shuffle": "apart"}),
        ("numpy", {"shuffle": "apart"}),
    ],
)
def test_a_stream_that_ignores_its_worker(data, sets, noise, options):
    def report(**more):
        stream = sets.Stream(noise and sets.Noise(noise), **options | more)
        return check(data.DataLoader(stream, 16, num_workers=3))

    (fault,) = report(shards=False).findings
    assert (fault.code, fault.severity, fault.count) == ("worker-duplicates", "error", 400)
    assert fault.message == "each of the 3 workers yields all 200 rows, so an epoch has 600"
    assert "get_worker_info()" in fault.help
    sound = report(shards=True, shuffle=options.get("shuffle") and "shared")
    assert (sound.findings, sound.left_out) == ((), ())
    assert "3 workers" in sound.checked


def test_workers_that_shuffle_apart_and_then_shard_overlap(data, sets):
    loader = data.DataLoader(sets.Stream(shards=True, shuffle="apart"), 10, num_workers=2)
    assert "of 200 rows are distinct" in the("worker-duplicates", check(loader)).message


@pytest.mark.parametrize("noise", [None, "torch"])
def test_an_endless_stream_that_ignores_its_worker(data, sets, noise):
    def report(shards):
        stream = sets.Stream(noise and sets.Noise(noise), shards=shards, endless=True)
        return check(data.DataLoader(stream, 16, num_workers=2), steps=30)

    assert (alarms(report(False)), alarms(report(True))) == (["worker-duplicates"], [])


def test_a_stream_that_worker_init_fn_shards(data, sets):
    options = {"batch_size": 10, "num_workers": 2}
    assert codes(check(data.DataLoader(sets.Range(), **options))) == ["worker-duplicates"]
    sharded = data.DataLoader(sets.Range(), worker_init_fn=sets.share_range, **options)
    assert codes(check(sharded)) == []


@pytest.mark.parametrize("rows", [160, None])
def test_workers_that_draw_random_rows_are_sound_and_said_to_be_unchecked(data, sets, rows):
    report = check(data.DataLoader(sets.RandomCrops(rows), 16, num_workers=2), steps=40)
    assert report.findings == ()
    assert "worker-duplicates, as each worker's rows are all random" in report.left_out


def test_an_input_function_s_loader_is_probed_too(data, sets):
    def input_fn():
        return data.DataLoader(sets.Stream(shards=False), 20, num_workers=2)

    assert codes(check_input_fn(input_fn)) == ["worker-duplicates"]


def test_workers_that_draw_with_replacement_or_make_rows_up_are_sound(torch, data, sets):
    class Drawn(data.IterableDataset):
        def __init__(self, rows):
            self.rows, self.x = rows, sets.X

        def __iter__(self):
            return self.rows()

    for rows in (
        lambda: ((sets.X[n], sets.Y[n]) for n in torch.randint(200, (200,))),
        lambda: ((torch.randn(6), n % 3) for n in range(160)),
    ):
        report = check(data.DataLoader(Drawn(rows), 16, num_workers=2))
        assert "worker-duplicates" not in codes(report)


def test_a_chain_with_one_part_that_ignores_its_worker(data, sets):
    parts = [sets.Range(), sets.RandomCrops(100)]
    report = check(data.DataLoader(data.ChainDataset(parts), 10, num_workers=2))
    assert codes(report) == ["worker-duplicates"]


@pytest.mark.parametrize(("cores", "advises_more"), [(2, False), (8, True)])
def test_more_workers_are_advised_only_for_free_cores(data, sets, monkeypatch, cores, advises_more):
    monkeypatch.setattr("nbfeed.pipelines.frameworks.torch.pipeline.usable_cores", lambda: cores)
    advice = pipeline_of(data.DataLoader(sets.Rows(), num_workers=2)).slow_advice
    assert ("raise num_workers" in advice, "persistent_workers" in advice) == (advises_more, True)
