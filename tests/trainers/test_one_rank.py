"""Lightning's checkpoints and Hugging Face's Trainer, in this process."""

import pytest
from support.row_feeds import epochs, flat, numbered
from support.tools import needs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def runs():
    needs("lightning"), needs("torchdata")
    return needs("support.under_lightning")


def small(**options):
    return numbered(30, **options)  # four steps an epoch


@pytest.mark.parametrize("validates", [False, True])
@pytest.mark.parametrize("workers", [0, 2])
def test_a_checkpoint_of_any_step_or_epoch_resumes_exactly(runs, workers, validates):
    validation = small(shuffle=False).to_loader() if validates else None
    unbroken = runs.checkpointed(small().to_loader(num_workers=workers), "saved", validation)
    assert unbroken == flat(epochs(small()))
    places = {f"step={step}": step for step in range(1, 12)} | {"epoch=0": 4, "epoch=1": 8}
    for name, step in places.items():
        loader = small().to_loader(num_workers=workers)
        assert runs.fit(loader, validation, f"saved/{name}.ckpt") == unbroken[step:], name


def test_a_checkpoint_brings_back_a_drawn_seed(runs):
    unbroken = runs.checkpointed(small(seed=None).to_loader(), "saved")
    for name, step in {"step=6": 6, "epoch=0": 4}.items():
        resumed = runs.fit(small(seed=None).to_loader(), ckpt_path=f"saved/{name}.ckpt")
        assert resumed == unbroken[step:]


def test_a_step_limit_gives_a_new_order_in_each_epoch_and_resumes(runs):
    unbroken = runs.checkpointed(small().to_loader(), "saved", limit_train_batches=2)
    assert unbroken == flat(batches[:2] for batches in epochs(small()))
    for name, step in {"step=2": 2, "step=3": 3, "epoch=0": 2}.items():
        resumed = runs.fit(small().to_loader(), None, f"saved/{name}.ckpt", limit_train_batches=2)
        assert resumed == unbroken[step:], name


@pytest.mark.parametrize("validates", [False, True])
@pytest.mark.parametrize("workers", [0, 2])
def test_to_torch_resumes_in_a_stateful_loader(runs, workers, validates):
    validation = small(shuffle=False).to_loader() if validates else None
    unbroken = runs.checkpointed(runs.stateful(numbered(20), workers), "saved", validation)
    assert unbroken == flat(epochs(numbered(20)))
    for name, step in {"step=1": 1, "step=3": 3, "step=5": 5, "epoch=0": 3}.items():
        resumed = runs.fit(runs.stateful(numbered(20), workers), validation, f"saved/{name}.ckpt")
        assert resumed == unbroken[step:], name


@pytest.mark.parametrize("workers", [0, 2])
def test_to_torch_in_a_plain_loader_resumes_only_after_an_epoch(runs, workers):
    def loader():
        return needs("torch").utils.data.DataLoader(small().to_torch(), None, num_workers=workers)

    assert runs.checkpointed(loader(), "saved") == flat(epochs(small()))
    for name in ("step=4", "epoch=0"):
        assert runs.fit(loader(), ckpt_path=f"saved/{name}.ckpt") == flat(epochs(small())[1:])
    with pytest.raises(ValueError, match="would start again"):
        runs.fit(loader(), ckpt_path="saved/step=6.ckpt")


def test_hugging_face_s_trainer_takes_the_loader_and_refuses_to_batch_again():
    needs("accelerate"), needs("transformers")
    train = needs("support.under_accelerate").hugging_face
    unbroken, _ = train(small(), save_steps=6)
    assert unbroken == flat(epochs(small()))
    assert train(small(), resume="trained/checkpoint-6")[0] == unbroken[6:]
    for dataset in (small().to_torch(), small().to_loader().dataset):
        with pytest.raises((TypeError, ValueError), match="get_train_dataloader"):
            train(None, dataset=dataset)


def test_a_new_trainer_goes_on_with_the_feed_s_next_epoch_and_resumes_there(runs):
    feed, expected = small(), epochs(small(), 6)
    for number in range(2):
        assert runs.fit(feed.to_loader(), max_epochs=1) == expected[number]
    unbroken = runs.checkpointed(feed.to_loader(), "saved")
    assert unbroken == flat(expected[2:5])
    for name, step in {"step=4": 4, "step=6": 6, "epoch=0": 4}.items():
        assert runs.fit(feed.to_loader(), ckpt_path=f"saved/{name}.ckpt") == unbroken[step:], name


def test_a_feed_of_one_batch_has_a_new_order_in_each_epoch(runs):
    loader = needs("torch").utils.data.DataLoader(numbered(8).to_torch(), None)
    assert runs.fit(loader) == runs.fit(numbered(8).to_loader()) == flat(epochs(numbered(8)))
