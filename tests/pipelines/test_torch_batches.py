"""A DataLoader's batches of any usual form are read, and findings use its terms."""

import numpy as np
import pytest
from support.tools import alarms, needs, the

from nbfeed import check, compare

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


IDS = np.random.default_rng(0).integers(0, 1000, (64, 12))


@pytest.mark.parametrize(
    ("row", "place"),
    [
        (lambda ids: {"tokens": ids.tolist(), "label": int(ids[0] % 2)}, "row['tokens']"),
        (lambda ids: (ids.tolist(), int(ids[0] % 2)), "row[0]"),
        (lambda ids: ids.tolist(), "row"),
        (lambda ids: {"words": list(map(str, ids))}, "row['words']"),
        (lambda ids: {"tokens": ids}, None),
        (lambda ids: {"tokens": ids, "size": (int(ids[1]), int(ids[2]))}, None),
        (lambda ids: [ids, IDS[ids[0] % 64, :3] + ids[1]], None),
        (lambda ids: ids[:3].tolist(), None),
    ],
)
@pytest.mark.parametrize("batch_size", [8, 12])
def test_python_lists_under_the_default_collate(data, row, place, batch_size):
    report = check(data.DataLoader(list(map(row, IDS)), batch_size))
    assert alarms(report) == (["transposed-batch"] if place else [])
    assert place is None or report.findings[0].message.startswith(f"{place} is a Python list")


def test_python_lists_that_vary_in_length_or_have_a_collate_function(torch, data):
    rows = [{"tokens": ids[: 4 + n % 5].tolist()} for n, ids in enumerate(IDS)]
    assert alarms(check(data.DataLoader(rows, 8))) == ["input-fn-failed", "transposed-batch"]

    def pad(rows):
        tensors = [torch.tensor(row["tokens"]) for row in rows]
        return {"tokens": torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True)}

    assert check(data.DataLoader(rows, 8, collate_fn=pad)).findings == ()


def mixup(torch, rows):
    x, y = torch.utils.data.default_collate(rows)
    y, share, order = torch.eye(4)[y] * 0.9 + 0.025, np.random.beta(1, 1), torch.randperm(len(x))
    return share * x + (1 - share) * x[order], share * y + (1 - share) * y[order]


def test_mixup_and_label_smoothing_are_sound(torch, data, sets):
    options = {"shuffle": True, "num_workers": 2, "collate_fn": lambda rows: mixup(torch, rows)}
    assert check(data.DataLoader(sets.Rows(), 16, **options)).findings == ()


@pytest.mark.parametrize("batch_size", [2, 3, 4])
def test_the_detection_tutorial_s_tuples_of_rows_are_sound(torch, data, batch_size):
    rows = [
        (
            torch.rand(3, 8 + n % 3, 8 + n % 5),
            {"boxes": torch.rand(1 + n % 4, 4), "labels": torch.randint(1, 9, (1 + n % 4,))},
        )
        for n in range(41)
    ]
    loader = data.DataLoader(rows, batch_size, collate_fn=lambda b: tuple(zip(*b, strict=True)))
    assert alarms(check(loader)) == []


def test_the_text_tutorial_s_offsets_and_a_custom_batch_class_are_sound(torch, data):
    class Batch:
        def __init__(self, rows):
            self.inputs = torch.stack(rows)

    report = check(data.DataLoader(torch.rand(40, 3), 8, collate_fn=Batch))
    assert report.findings == ()
    assert "'features', which is no array of rows, but of type Batch" in report.left_out

    def with_offsets(rows):
        offsets = torch.tensor([0, *map(len, rows[:-1])]).cumsum(0)
        return torch.randint(4, (len(rows),)), torch.cat(rows), offsets

    texts = [torch.randint(1000, (3 + n % 7,)) for n in range(40)]
    assert alarms(check(data.DataLoader(texts, 8, collate_fn=with_offsets))) == []


def test_the_loaders_of_the_quickstart_and_of_lightning_are_sound(torch, data, sets):
    lightning = needs("lightning.fabric.utilities.seed")
    images = np.random.default_rng(0).random((sets.ROWS, 1, 8, 8), np.float32)
    train, validation = data.random_split(sets.Rows(x=images), [0.8, 0.2])
    options = {"num_workers": 2, "worker_init_fn": lightning.pl_worker_init_function}
    loaders = (
        data.DataLoader(train, 32, True, **options),
        data.DataLoader(validation, 32, **options),
    )
    assert [check(loader).findings for loader in loaders] == [(), ()]
    assert alarms(compare(*loaders)) == []
    seeded = {"generator": torch.Generator().manual_seed(0), "drop_last": True, "shuffle": True}
    assert (
        check(data.DataLoader(sets.Rows(sets.Noise("numpy")), 32, **seeded, **options)).findings
        == ()
    )


def test_sequence_first_ctc_and_yolo_batches_are_sound(torch, data):
    pad = torch.nn.utils.rnn.pad_sequence
    rows = [(torch.randint(1, 999, (9 + n % 7,)), torch.rand(2 + n % 5, 5)) for n in range(60)]

    def translation(batch):
        return pad([ids for ids, _ in batch]), pad([ids[2:] + len(ids) ** 2 for ids, _ in batch])

    def ctc(batch):
        texts = [ids for ids, _ in batch]
        return torch.rand(len(batch), 4), torch.cat(texts), torch.tensor(list(map(len, texts)))

    def yolo(batch):
        boxes = [torch.cat([torch.full((len(b), 1), n), b], 1) for n, (_, b) in enumerate(batch)]
        return torch.rand(len(batch), 4), torch.cat(boxes)

    reports = [check(data.DataLoader(rows, 8, collate_fn=f)) for f in (translation, ctc, yolo)]
    assert [alarms(report) for report in reports] == [[], [], []]
    assert reports[0].summary["features"]["shape"][0] == 8


def test_findings_speak_in_the_loader_s_terms(data, sets):
    x = sets.X.copy()
    x[177, 0] = np.inf
    fault = the("non-finite", check(data.DataLoader(x, 16, shuffle=True)))
    assert (fault.rows, "row 177" in fault.message) == ((177,), True)
    report = check(data.DataLoader(sets.Rows(y=np.sort(sets.Y)), 16))
    assert "shuffle=True in the DataLoader" in the("sorted-target", report).help
    assert (
        "drop_last"
        in the("input-fn-failed", check(data.DataLoader(x[:9], 16, drop_last=True))).help
    )
    uneven = data.DataLoader([np.zeros(n + 1) for n in range(9)], 4)
    assert "resize or pad" in the("input-fn-failed", check(uneven)).help
    unnamed = check(data.DataLoader([{"x": x, "label": n % 3} for n, x in enumerate(sets.X)], 16))
    assert unnamed.left_out == ("target-leak, which needs y='label'",)


def test_offsets_alone_do_not_identify_shuffled_rows(torch, data):
    random = np.random.default_rng(0)
    texts = [(torch.arange(random.integers(5, 40)), n % 4) for n in range(1000)]

    def collate(rows):
        tokens, labels = zip(*rows, strict=True)
        offsets = torch.tensor([0, *map(len, tokens[:-1])]).cumsum(0)
        return {"text": torch.cat(tokens), "offsets": offsets}, torch.tensor(labels)

    report = check(data.DataLoader(texts, 32, shuffle=True, collate_fn=collate))
    assert alarms(report) == []
    assert any(what.startswith("unpaired-labels") for what in report.left_out)
