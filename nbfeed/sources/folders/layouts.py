"""Recognising a folder that is laid out for segmentation or detection, and not by class."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from nbfeed.findings import Finding, finding
from nbfeed.findings.advice import ReadImages
from nbfeed.findings.text import Text
from nbfeed.findings.wording import names, quote, quote_path
from nbfeed.sources.folders.listing import Listing
from nbfeed.sources.folders.yolo import NAME_FILES
from nbfeed.storage.split_folders import first_split, nested_splits, split_word
from nbfeed.storage.store_paths import AnyPath, in_code

_IMAGES = re.compile(r"(.*[\W_])?(jpeg|png|left)?(images?|imgs?)(8bit)?([\W_].*)?", re.IGNORECASE)
_LABELS = re.compile(
    r"(.*[\W_]|train|val|test|ped)?"
    r"(masks?|labels?|ann|annots?|annotations?|segs?|segmentations?(class)?|trimaps?|gt(fine)?"
    r"|ground[\W_]?truths?)([\W_].*)?",
    re.IGNORECASE,
)


class Pair(NamedTuple):
    """A subfolder of images, and the one to pass as `option`: masks or annotations."""

    images: str
    option: str
    labels: str


def pairs_in(listing: Listing) -> list[Pair]:
    """Each folder of images that has its masks or label files beside it or in it, at any depth."""
    return _side_by_side(listing) or _in_one_folder(listing)


def _in_one_folder(listing: Listing) -> list[Pair]:
    """YOLO labels among their images. Without a file of class names, they may be captions."""
    if not any(posixpath.basename(name) in NAME_FILES for name in listing.others):
        return []
    texts = set(listing.others)
    labelled = (name for name in listing.images if f"{posixpath.splitext(name)[0]}.txt" in texts)
    return [Pair(f, "annotations", f) for f in dict.fromkeys(map(posixpath.dirname, labelled))]


def _side_by_side(listing: Listing) -> list[Pair]:
    pictures = _subfolders(listing.images)
    texts = _subfolders([n for n in listing.others if n.lower().endswith((".txt", ".xml"))])
    return [
        Pair(posixpath.join(parent, images), option, posixpath.join(parent, labels))
        for parent, folders in pictures.items()
        for images in folders
        if (_IMAGES.fullmatch(images) or split_word(images)) and not _LABELS.fullmatch(images)
        for option, candidates in (("masks", folders), ("annotations", texts.get(parent, {})))
        for labels in candidates
        if _LABELS.fullmatch(labels) and _are_of_one_split(images, labels)
    ]


def has_label_files(listing: Listing) -> bool:
    """Whether a text file in a subfolder has the stem of an image, as YOLO's labels do."""

    def stems(files: list[str]) -> set[str]:
        return {posixpath.splitext(posixpath.basename(name))[0] for name in files}

    texts = [name for name in listing.others if "/" in name and name.lower().endswith(".txt")]
    return bool(texts) and not stems(texts).isdisjoint(stems(listing.images))


def is_whole_folder(pairs: list[Pair], listing: Listing) -> bool:
    """Whether there is just one pair, with all the images that are in subfolders."""
    inside = (f"{pairs[0].images}/", f"{pairs[0].labels}/")
    return len(pairs) == 1 and all(n.startswith(inside) for n in listing.images if "/" in n)


def unchosen_pair(folder: AnyPath, pairs: list[Pair]) -> Finding:
    """The refusal of a folder that can be read in several ways, with the call for one of them."""
    pair = next((pair for pair in pairs if "train" in pair.images.lower()), pairs[0])
    message = (
        f"{quote_path(folder)} does not have a subfolder for each class: {quote(pair.labels)} "
        f"holds the {pair.option} of {quote(pair.images)}, and there are other folders too"
    )
    advice = Text("to read those, ", _call(folder / pair.images, pair.option, folder / pair.labels))
    return finding("bad-annotation", message, advice, severity="error")


def mixed_splits(
    folder: AnyPath, files: list[str], option: str, labels: AnyPath
) -> Iterator[Finding]:
    """The refusal of `files` that lie in the subfolders of several splits, if they do."""
    splits = nested_splits(sorted({posixpath.dirname(name) for name in files}))
    if len(splits) > 1:
        place = splits[first_split(splits)][0]
        labels = labels / place if (labels / place).is_dir() else labels
        yield several_splits(folder, sorted(splits), _call(folder / place, option, labels))


def several_splits(folder: AnyPath, splits: list[str], way: str) -> Finding:
    """The refusal of a folder of several `splits`. `way` says how to read the first."""
    message = f"{quote_path(folder)} holds the splits {names(splits)}, which must not be mixed"
    advice = Text(f"to read {quote(first_split(splits))}, ", way)
    return finding("unnamed-split", message, advice, severity="error")


def _call(images: AnyPath, option: str, labels: AnyPath) -> str:
    return Text("pass ", ReadImages(in_code(images), option, in_code(labels)))


def _subfolders(files: list[str]) -> dict[str, dict[str, None]]:
    """The subfolders that hold any of the `files`, in order, by the path of their parent."""
    subfolders: dict[str, dict[str, None]] = defaultdict(dict)
    for folder in dict.fromkeys(map(posixpath.dirname, files)):
        steps = folder.split("/")
        for depth, step in enumerate(steps):
            subfolders["/".join(steps[:depth])][step] = None
    return subfolders


def _are_of_one_split(images: str, labels: str) -> bool:
    first, second = (set(re.findall("train|val|test", name.lower())) for name in (images, labels))
    return first == second or not (second or split_word(images))
