"""Folders that the real TensorFlow Datasets writes, with no network."""

import os

from support.tools import needs


def library():
    os.environ["NO_GCE_CHECK"] = "true"
    needs("tensorflow")
    tfds = needs("tensorflow_datasets")
    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # or it would look for its public bucket
    tfds.disable_progress_bar()
    return tfds


def write_folder(root, features, splits, name="toy"):
    tfds = library()
    tfds.dataset_builders.store_as_tfds_dataset(
        name=name,
        version="1.0.0",
        features=tfds.features.FeaturesDict(features),
        split_datasets={split: list(enumerate(rows)) for split, rows in splits.items()},
        data_dir=str(root),
        disable_shuffling=True,
    )
    return root / name / "1.0.0"
