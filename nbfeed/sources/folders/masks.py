"""Pairing images with their segmentation masks, by the stems of their files."""

import re

from nbfeed.findings import Finding
from nbfeed.sources.folders.annotations import matched
from nbfeed.sources.folders.listing import about_files

# What data sets add to a stem, as in `7_mask.png`.
_TAG = re.compile(r"[_-](mask|seg|segmentation|label|gt|L)(?=\.\w+$)", re.IGNORECASE)


def has_mask_tag(name: str) -> bool:
    """Whether the file is named as a mask that lies among its images."""
    return _TAG.search(name) is not None


def paired(images: list[str], masks: list[str]) -> tuple[dict[str, str], list[Finding]]:
    """The mask of each image that has one, and findings on the files without a partner."""
    partners = dict(zip(images, matched(images, masks), strict=True))
    taken = set(partners.values())
    tagged = {_TAG.sub("", mask): mask for mask in masks if mask not in taken}
    single = [image for image, mask in partners.items() if mask is None]
    for image, untagged in zip(single, matched(single, list(tagged)), strict=True):
        partners[image] = untagged and tagged[untagged]
    pairs = {image: mask for image, mask in partners.items() if mask}
    taken = set(pairs.values())
    advice = "give each image one mask, whose file has the same stem"
    lone_images = [image for image in images if image not in pairs]
    lone_masks = [mask for mask in masks if mask not in taken]
    return pairs, [
        *about_files("bad-mask", lone_images, "image", "without a mask, and so left out", advice),
        *about_files("bad-mask", lone_masks, "mask", "without an image, and so left out", advice),
    ]
