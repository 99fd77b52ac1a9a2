"""A dataset that changes its data is found, and the data is put back."""

import random
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support.tools import codes, the

from nbfeed import check

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.mark.parametrize("is_list", [False, True])
def test_tensors_that_move_to_shared_memory_during_a_check_are_restored(torch, data, is_list):
    """Starting a spawned worker moves them, and frees the memory that they had."""

    class Moving(data.Dataset):
        def __init__(self):
            self.x = [torch.ones(3) for _ in range(20)] if is_list else torch.ones(20, 3)
            self.visits = torch.tensor(0)

        def __len__(self):
            return 20

        def __getitem__(self, index):
            self.visits.share_memory_().add_(1)
            return self.x[index].share_memory_().mul_(2)

    dataset = Moving()
    assert codes(check(data.DataLoader(dataset, 4))) == ["changed-in-place"]
    assert [row.tolist() for row in dataset.x] == [[1, 1, 1]] * 20
    assert dataset.visits.item() == 0


@pytest.mark.parametrize("hold", [np.array, list])
def test_a_dataset_that_changes_its_data_is_found_and_the_data_is_kept(data, sets, hold):
    def in_place(x):
        x /= 2
        return x

    x = hold(sets.X.copy())
    report = check(data.DataLoader(sets.Rows(in_place, x=x), 16, shuffle=True))
    assert "writes to dataset.x" in the("changed-in-place", report).message
    np.testing.assert_array_equal(x, sets.X)
    assert codes(check(data.DataLoader(sets.Rows(in_place, x=x), 16, num_workers=2))) == []
    assert codes(check(data.DataLoader(sets.Rows(lambda x: x / 2, x=x), 16))) == []


def test_a_dataset_that_fills_a_cache_is_sound(data, sets):
    class Filling(sets.Rows):
        def __getitem__(self, index):
            self.x[index] = sets.X[index]
            return super().__getitem__(index)

    dataset = Filling(sets.Noise("torch"), x=np.zeros_like(sets.X))
    assert check(data.DataLoader(dataset, 16)).findings == ()


def scale(row):
    row["x"] = row["x"] / 2
    return row


def append(row):
    row["ids"].append(2)
    return np.array(row["ids"][-4:])


@pytest.mark.parametrize("change", [scale, append])
def test_rows_of_a_long_list_that_are_changed_in_place(data, sets, change):
    rows = [{"x": x.copy(), "ids": [5, 6, 7, n]} for n, x in enumerate(sets.X)]
    assert codes(check(data.DataLoader(sets.Rows(change, x=rows), 16))) == ["changed-in-place"]
    np.testing.assert_equal(rows, [{"x": x, "ids": [5, 6, 7, n]} for n, x in enumerate(sets.X)])


def test_rare_changes_a_collate_s_changes_and_those_to_globals_are_undone(torch, data, sets):
    def erase(x):
        x[:2] *= random.random() > 0.02
        return x

    big = torch.rand(sets.ROWS, 40_000)
    before = big.clone()
    check(data.DataLoader(sets.Rows(erase, x=big), 50))
    assert torch.equal(big, before)
    rows = [{"x": x, "label": 1} for x in sets.X]
    report = check(data.DataLoader(rows, 16, collate_fn=lambda b: [row.pop("label") for row in b]))
    assert "of the second epoch" in the("input-fn-failed", report).message
    assert all("label" in row for row in rows)
    shared = sets.X.copy()

    class Halving(sets.Rows):
        def __getitem__(self, index):
            shared[index] /= 2
            return shared[index].copy()

    assert (
        "writes to shared" in the("changed-in-place", check(data.DataLoader(Halving(), 16))).message
    )
    np.testing.assert_array_equal(shared, sets.X)


def mapped(x):
    np.save("x.npy", x)
    return np.load("x.npy", mmap_mode="c")


def halve_in_frame(frame, row):
    frame.loc[row, 0] /= 2


def halve_cell(cells, row):
    cells[row][0] /= 2


def darken(images, row):
    images[row].putpixel((0, 0), images[row].getpixel((0, 0)) / 2)


def halve_field(records, row):
    records[row].x = records[row].x / 2


HOLDERS = {
    "memory map": (mapped, halve_cell, np.array),
    "frame": (pd.DataFrame, halve_in_frame, np.array),
    "arrays in a series": (lambda x: pd.Series(list(x)), halve_cell, lambda s: np.stack(list(s))),
    "images": (
        lambda x: [Image.fromarray(row[None]) for row in x],
        darken,
        lambda images: np.concatenate(list(map(np.array, images))),
    ),
    "records": (
        lambda x: [SimpleNamespace(x=row) for row in x],
        halve_field,
        lambda records: np.stack([record.x for record in records]),
    ),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("writes", [True, False])
def test_changes_are_found_and_undone_whatever_holds_the_rows(data, sets, holder, writes):
    hold, change, values_of = HOLDERS[holder]

    class Holding(data.Dataset):
        def __init__(self):
            self.rows = hold(sets.X.copy())

        def __len__(self):
            return len(self.rows)

        def __getitem__(self, index):
            if writes:
                change(self.rows, index)
            return values_of(self.rows)[index]

    rows = (dataset := Holding()).rows
    report = check(data.DataLoader(dataset, 16, shuffle=True))
    assert codes(report) == (["changed-in-place"] if writes else [])
    assert dataset.rows is rows
    np.testing.assert_array_equal(values_of(rows), sets.X)


def test_a_frame_that_is_shuffled_in_place_is_put_back(data, sets):
    class Sorting(data.IterableDataset):
        def __iter__(self):
            frame.iloc[:] = frame.to_numpy(copy=True)[::-1]
            frame["seen"] = 1.0
            return iter(frame.to_numpy(copy=True))

    frame = pd.DataFrame(sets.X.copy())
    check(data.DataLoader(Sorting(), 16))
    pd.testing.assert_frame_equal(frame, pd.DataFrame(sets.X))


@pytest.mark.parametrize("hold", [np.array, lambda x: np.memmap("x", x.dtype, "w+", 0, x.shape)])
def test_a_cache_and_the_set_of_its_filled_rows_stay_in_step(data, sets, hold):
    class Filling(sets.Rows):
        def __getitem__(self, index):
            if index not in self.filled:
                self.x[index] = sets.X[index]
                self.filled.add(index)
            return np.array(self.x[index])

    dataset = Filling(x=hold(np.zeros_like(sets.X)))
    dataset.filled = set()
    assert check(data.DataLoader(dataset, 16)).findings == ()
    np.testing.assert_array_equal([dataset[n] for n in range(len(dataset))], sets.X)


def test_images_that_are_closed_or_not_yet_decoded_are_left_alone(data, sets):
    for n in range(20):
        Image.effect_noise((8, 8), 40).save(f"{n}.webp")

    class Photos(data.Dataset):
        def __init__(self):
            self.images = [Image.open(f"{n}.webp") for n in range(20)]
            self.closed = [Image.new("L", (8, 8)) for _ in range(20)]

        def __len__(self):
            return 20

        def __getitem__(self, index):
            return np.array(self.images[index])

    for image in (dataset := Photos()).closed:
        image.close()
    assert check(data.DataLoader(dataset, 4)).findings == ()
    assert [dataset[n].shape for n in range(20)] == [(8, 8, 3)] * 20
