"""Faults of a split between two DataLoaders are found, and their sound twins are not."""

import numpy as np
import pytest
from support.tools import codes, needs, the

from nbfeed import compare

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def test_subsets_that_overlap_whatever_the_transform(data, sets):
    def report(first, second, other=None):
        train = data.DataLoader(
            data.Subset(sets.Rows(sets.Noise("torch")), first), 16, shuffle=True
        )
        return compare(train, data.DataLoader(data.Subset(other or sets.Rows(), second), 16))

    fault = the("split-overlap", report(range(150), range(140, 200)))
    assert (fault.count, fault.rows) == (10, (0, 1, 2, 3, 4))
    assert codes(report(range(150), range(150, 200))) == []
    copied = sets.Rows(x=sets.X.copy(), y=sets.Y.copy())
    assert codes(report(range(150), range(140, 200), copied)) == ["split-overlap"]
    another = sets.Rows(x=np.random.default_rng(9).random(sets.X.shape, np.float32))
    assert codes(report(range(150), range(140, 200), another)) == []


def test_overlap_through_samplers_wrappers_and_bare_datasets(data, sets):
    class Transformed(data.Dataset):
        def __init__(self, subset):
            self.subset = subset

        def __len__(self):
            return len(self.subset)

        def __getitem__(self, index):
            return self.subset[index][0] + 1e-3, self.subset[index][1]

    rows = sets.Rows()
    train = data.DataLoader(rows, 16, sampler=data.SubsetRandomSampler(range(160)))
    nested = Transformed(data.Subset(data.Subset(rows, range(100, 200)), range(50, 100)))
    assert the("split-overlap", compare(train, nested)).count == 10
    assert codes(compare(data.Subset(rows, range(150)), nested)) == []


@pytest.mark.parametrize("workers", [0, 1])
def test_a_random_split_of_an_augmented_dataset(torch, data, sets, workers):
    def codes_for(dataset):
        parts = data.random_split(dataset, [150, 50], torch.Generator().manual_seed(0))
        return codes(compare(*(data.DataLoader(part, 16, num_workers=workers) for part in parts)))

    assert codes_for(sets.Rows(sets.Noise("torch"))) == ["random-validation"]
    assert codes_for(sets.Rows()) == []


def test_a_split_of_a_table_of_files_with_an_augmented_training_part(data, sets):
    class Files(data.Dataset):
        def __init__(self, numbers, transform):
            self.table = needs("pandas").DataFrame({"path": [f"{n}.png" for n in numbers]})
            self.transform = transform

        def __len__(self):
            return len(self.table)

        def __getitem__(self, index):
            return self.transform(sets.X[int(self.table["path"][index][:-4])])

    train = Files(range(150), noise := sets.Noise("numpy"))
    assert the("split-overlap", compare(train, Files(range(130, 200), abs))).count == 20
    assert codes(compare(train, Files(range(150, 200), abs))) == []
    assert codes(compare(train, Files(range(150, 200), noise))) == ["random-validation"]
    unrelated = compare(train, data.DataLoader(sets.X[150:], 16))
    assert (
        "split-overlap, as the training rows are augmented at random (compare without the "
        "augmentation)"
    ) in unrelated.left_out


def test_a_shift_in_images_is_put_down_to_augmentation_or_to_scaling(data, sets):
    images = np.random.default_rng(0).random((sets.ROWS, 1, 8, 8))

    def shift(for_training, for_validation):
        train = data.Subset(sets.Rows(for_training, x=images), range(120))
        other = data.Subset(sets.Rows(for_validation, x=images), range(120, 200))
        return the("distribution-shift", compare(data.DataLoader(train, 16), other))

    def brightness(image):
        return image * np.random.uniform(0.6, 1.1)

    assert shift(brightness, abs).severity == "info"
    assert shift(lambda image: image * 0.85, abs).severity == "warning"
    forgotten = shift(lambda image: (brightness(image) - 0.5) / 0.5, abs)
    assert forgotten.severity == "warning"
    assert "in the training data, but mean 0.5" in forgotten.message
    assert "same rescaling and normalisation" in forgotten.help


@pytest.mark.parametrize("hold", [list, np.array])
def test_shared_files_are_found_under_transforms_that_differ_but_are_not_random(data, sets, hold):
    class Files(data.Dataset):
        def __init__(self, numbers, shift):
            self.files, self.shift = hold([f"{n}.jpg" for n in numbers]), shift

        def __len__(self):
            return len(self.files)

        def __getitem__(self, index):
            return sets.X[int(self.files[index][:-4])] + self.shift

    train = data.DataLoader(Files(range(150), 0), 16)
    assert the("split-overlap", compare(train, Files(range(130, 200), 1e-3))).count == 20
    assert codes(compare(train, Files(range(150, 200), 1e-3))) == []


def test_shared_dates_and_unusual_attributes_are_no_overlap(torch, data, sets):
    def shop(rows):
        dataset = sets.Rows(x=sets.X[rows], y=sets.Y[rows])
        dataset.ids = [f"q{n}" for n in range(100)]
        dataset.counts = needs("scipy.sparse").csr_matrix(sets.X[rows])
        dataset.codes = torch.rand(100, 4).bfloat16()
        return data.DataLoader(dataset, 16)

    assert codes(compare(shop(slice(100)), shop(slice(100, 200)))) == []
