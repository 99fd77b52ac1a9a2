"""The rows that real trainers give to two ranks, over three epochs."""

import pytest
from support.ranks import on_ranks
from support.row_feeds import chunks, epochs, flat, in_turn, numbered
from support.tools import needs


@pytest.fixture(scope="module")
def lightning():
    needs("lightning"), needs("torchdata")
    return on_ranks("support.under_lightning", "on_several_ranks")


@pytest.fixture(scope="module")
def accelerate():
    needs("accelerate"), needs("transformers"), needs("torchdata")
    return on_ranks("support.under_accelerate", "on_several_ranks", ACCELERATE_USE_CPU="1")


@pytest.fixture(params=["lightning", "accelerate"])
def ranks(request):
    return request.getfixturevalue(request.param)


def dealt(ranks, name):
    return in_turn(*(rank[name] for rank in ranks))


def require_each_row_once(batches, feed):
    """The feed's own rows, in its own order, and in no batch larger than its own."""
    assert list(map(flat, chunks(batches))) == list(map(flat, epochs(feed)))
    assert {len(batch) for batch in batches} <= set(range(2, 9))


def test_batches_that_come_out_even_are_the_feed_s_own(ranks):
    assert chunks(dealt(ranks, "even")) == epochs(numbered(90))


@pytest.mark.parametrize(("name", "rows"), [("odd", 100), ("one left over", 97), ("hook", 100)])
def test_odd_batches_are_cut_anew_so_that_each_row_comes_once(ranks, name, rows):
    require_each_row_once(dealt(ranks, name), numbered(rows))


def test_a_watched_loader_is_shared_out_as_usual_and_still_watched(ranks):
    for runs in zip(*(rank["watched"] for rank in ranks), strict=True):
        (first, checked, findings), (second, _, _) = runs
        assert [sorted(a + b) for a, b in zip(first, second, strict=True)] == [list(range(64))] * 3
        assert first[0] != first[1]
        assert checked == "finite values in 24 batches of 3 epochs"
        assert set(findings) <= {"slow-input"}


def test_drop_remainder_drops_the_odd_batch(ranks):
    expected = epochs(numbered(108, drop_remainder=True))
    assert chunks(dealt(ranks, "dropped")) == [batches[:12] for batches in expected]


def test_ranks_agree_on_a_seed_that_each_has_drawn(ranks):
    (first, seed), (second, same_seed) = (rank["unseeded"] for rank in ranks)
    assert seed == same_seed
    require_each_row_once(in_turn(first, second), numbered(seed=seed))


def test_two_unseeded_feeds_keep_orders_of_their_own(accelerate):
    assert accelerate[0]["another unseeded"] != accelerate[0]["unseeded"][0]


@pytest.mark.parametrize("name", ["another unseeded", "read by one"])
def test_ranks_agree_on_where_each_feed_starts(accelerate, name):
    for batches in chunks(dealt(accelerate, name)):
        assert sorted(flat(batches)) == list(range(100))


def test_lightning_evaluates_and_predicts_each_row_once(lightning):
    (first, mean), (second, _) = (rank["validated"] for rank in lightning)
    assert flat(in_turn(first, second)) == list(range(100))
    assert mean == pytest.approx(49.5)
    predictions, indices = zip(*(rank["predicted"] for rank in lightning), strict=True)
    assert flat(in_turn(*predictions)) == flat(in_turn(*indices)) == list(range(100))


@pytest.mark.parametrize("workers", [0, 2])
def test_lightning_resumes_on_each_rank(lightning, workers):
    for rank in lightning:
        assert rank[f"resumed {workers}"] == rank["unbroken"][10:]


@pytest.mark.parametrize("name", ["own replica", "iterable replica"])
def test_a_replica_that_lightning_leaves_alone_works(lightning, name):
    assert list(map(flat, chunks(dealt(lightning, name)))) == list(map(flat, epochs(numbered(96))))


def test_fabric_shares_the_batches_out_too(lightning):
    require_each_row_once(dealt(lightning, "fabric"), numbered())


def test_what_would_lose_or_repeat_rows_under_lightning_is_refused(lightning):
    for rank in lightning:
        replica, shard, iterable = rank["refusals"]
        assert "is a replica, and Lightning" in replica
        assert "is a shard, and Lightning" in shard
        assert "each rank would get all rows" in iterable


def test_accelerate_moves_on_after_a_step_limit_but_not_after_a_look(accelerate):
    assert chunks(dealt(accelerate, "limited")) == [batches[:4] for batches in epochs(numbered())]
    require_each_row_once(dealt(accelerate, "after a look"), numbered())


@pytest.mark.parametrize("rows", [3, 96, 97, 100])
def test_gather_for_metrics_gives_each_row_once_and_in_order(accelerate, rows):
    for rank in accelerate:
        assert flat(rank[f"gathered {rows}"]) == list(range(rows))


def test_without_even_batches_no_row_is_repeated(accelerate):
    assert flat(dealt(accelerate, "not filled")) == list(range(100))


@pytest.mark.parametrize("name", ["skipped", "stateful", "trainer resumed"])
def test_accelerate_resumes_on_each_rank(accelerate, name):
    for rank in accelerate:
        assert rank[name] == rank["odd"][10:]


def test_hugging_face_s_trainer_trains_and_evaluates_on_each_row_once(accelerate):
    require_each_row_once(dealt(accelerate, "trainer"), numbered())
    assert accelerate[0]["evaluated"] == list(range(100))


def test_what_would_lose_or_repeat_rows_under_accelerate_is_refused(accelerate):
    for rank in accelerate:
        replica, iterable, split, blind, unprepared, unseeded = rank["refusals"]
        assert "reads this loader ahead" in unprepared
        assert "is a replica, and Accelerate" in replica
        assert "Prepare feed.to_loader()" in iterable
        assert "split_batches" in split
        assert "set_epoch" in blind
        assert "Pass a seed" in unseeded
