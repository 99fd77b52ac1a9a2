"""Random transforms whose draws repeat are found, and their sound twins are not."""

import random

import numpy as np
import pytest
from support.tools import codes, the

from nbfeed import check

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


STORED = {
    "Generator": lambda torch: np.random.default_rng(0),
    "unseeded": lambda torch: np.random.default_rng(),
    "RandomState": lambda torch: np.random.RandomState(0),
    "Random": lambda torch: random.Random(0),
    "torch": lambda torch: torch.Generator(),
}


@pytest.mark.parametrize("kind", STORED)
def test_a_generator_that_is_kept_on_the_dataset(torch, data, sets, kind):
    dataset = sets.Rows(sets.Noise(STORED[kind](torch)))
    (fault,) = check(data.DataLoader(dataset, 16, shuffle=True, num_workers=2)).findings
    assert fault.code == "repeated-randomness"
    assert fault.message == (
        "dataset.transforms[0].rng gives the same draws in each of the 2 workers and in every epoch"
    )
    assert check(data.DataLoader(dataset, 16, shuffle=True)).findings == ()


@pytest.mark.parametrize(
    ("transforms", "options", "message"),
    [
        (["stored"], {"num_workers": 1}, "rng gives the same draws in every epoch"),
        (["stored"], {"persistent_workers": True}, "same draws in each of the 2 workers"),
        (["stored"], {"batch_size": 1}, "in each of the 2 workers and in every epoch"),
        (["torch", "stored"], {}, "transforms[1].rng gives the same draws in each"),
        (["flip"], {}, "in each of the 2 workers and in every epoch"),
        (["module"], {}, "MODULE_RNG gives the same draws in each"),
        (
            ["numpy"],
            {"worker_init_fn": "seed_by_number"},
            "np.random gives the same draws in every",
        ),
        (
            ["numpy"],
            {"worker_init_fn": "seed_with_a_constant"},
            "epoch, as worker_init_fn seeds it",
        ),
        (["stored"], {"worker_init_fn": "renew_generator_by_number"}, "as worker_init_fn seeds it"),
        (["numpy"], {}, None),
        (["random"], {}, None),
        (["torch"], {"persistent_workers": True}, None),
        (["entropy"], {}, None),
        (["stored"], {"num_workers": 1, "persistent_workers": True}, None),
        (["stored"], {"worker_init_fn": "renew_generator"}, None),
        (["numpy", "random"], {"worker_init_fn": "seed_as_torch_advises"}, None),
        (["numpy"], {"worker_init_fn": "seed_by_number", "persistent_workers": True}, None),
        (["torch"], {"worker_init_fn": "seed_by_number"}, None),
        ([], {"worker_init_fn": "seed_with_a_constant"}, None),
    ],
)
def test_draws_in_workers_and_epochs(data, sets, transforms, options, message):
    rng = np.random.default_rng(0)
    named = {"stored": sets.Noise(rng), "flip": sets.Flip(rng)}
    dataset = sets.Rows(*(named.get(name) or sets.Noise(name) for name in transforms))
    options = {"batch_size": 16, "num_workers": 2} | options
    options["worker_init_fn"] = getattr(sets, options.get("worker_init_fn", ""), None)
    report = check(data.DataLoader(dataset, shuffle=True, **options))
    assert (codes(report), report.left_out) == (["repeated-randomness"] if message else [], ())
    assert message is None or message in report.findings[0].message


@pytest.mark.slow
def test_workers_that_are_spawned(data, sets):
    dataset = sets.Rows(sets.Noise(np.random.default_rng(0)))
    options = {"multiprocessing_context": "spawn", "persistent_workers": True}
    report = check(data.DataLoader(dataset, 50, num_workers=2, **options), timeout=300)
    assert (codes(report), report.left_out) == (["repeated-randomness"], ())


def test_a_generator_that_is_kept_on_a_sharded_stream(data, sets):
    def report(source):
        stream = sets.Stream(sets.Noise(source), shards=True)
        return check(data.DataLoader(stream, 10, num_workers=2))

    fault = the("repeated-randomness", report(np.random.default_rng(0)))
    assert fault.message.startswith("dataset.transform.rng gives the same draws in each")
    assert report("numpy").findings == ()


def test_set_epoch_does_not_reach_persistent_workers(data, sets):
    def report(persists):
        return check(
            data.DataLoader(sets.ByEpoch(), 16, num_workers=2, persistent_workers=persists)
        )

    assert "set_epoch never reaches" in the("repeated-randomness", report(True)).message
    assert report(False).findings == ()


def test_a_transform_that_seeds_for_each_row(torch, data, sets):
    def reseed(x):
        torch.manual_seed(0)
        return x

    report = check(data.DataLoader(sets.Rows(reseed, sets.Noise("torch")), 16))
    assert "seeds torch anew for each row" in the("repeated-randomness", report).message


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_a_cache_of_augmented_rows(data, sets, options):
    def codes_for(before, after):
        dataset = sets.Cached(before, after)
        return codes(check(data.DataLoader(dataset, 16, shuffle=True, **options)))

    assert codes_for(sets.Noise("numpy"), abs) == ["repeated-randomness"]
    assert codes_for(abs, sets.Noise("numpy")) == []
