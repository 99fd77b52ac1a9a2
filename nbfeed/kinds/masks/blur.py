"""Telling a blurred class mask from a sound one, and from a target that is meant to be soft.

Along a line of pixels, a mask is flat, and steps from class to class. A bilinear resize puts a
short ramp in place of a step. Heat maps, depth and mattes have long ramps, or little that is flat.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from nbfeed.columns import Array

_MAX_LINES = 96  # in each direction
_MIN_FLAT_SHARE = 0.3
_MIN_RAMPS = 8
_MAX_RAMP_PIXELS = 8
_MAX_FRACTIONS_PER_RAMP = 50  # a line that runs along an edge has many
_MIN_BINARY_SLOPE = 0.4  # with only two flat values, a gentler edge is a matte's
_MIN_RAMP_SHARE = 0.1  # to shrink ten times without smoothing blends one edge in ten
_MIN_WIDE_SHARE = 0.3  # a picture in few levels mostly steps to the next level
_MAX_RINGING = 24


class Verdict(Enum):
    SOUND = auto()
    SOFT = auto()
    RESIZED = auto()
    JPEG = auto()


class _Edges(NamedTuple):
    """The places where lines of pixels change between two flat parts.

    Each has its `low` and `high` flat value, the number of pixels `between` those, and the `first`
    of them. It `is_ramp` if there are some, and they only rise or only fall. `steepest` is its
    largest change from one pixel to the next.
    """

    low: Array
    high: Array
    between: Array
    first: Array
    is_ramp: Array
    steepest: Array


def judge(values: Array) -> tuple[Verdict, str]:
    """The verdict on one mask, and for a resized one an example of a blend."""
    height, width = values.shape
    lines = values[:: -(-height // _MAX_LINES)], values.T[:: -(-width // _MAX_LINES)]
    pixels = np.concatenate([part.ravel() for part in lines]).astype(np.float64)
    if not np.isfinite(pixels).all():
        return Verdict.SOFT, ""
    if values.dtype.kind == "f":  # a blend of 7 and 7 may be 6.9999995
        pixels = np.where(np.abs(pixels - (whole := np.rint(pixels))) < 1e-4, whole, pixels)
    slopes = np.sign(np.diff(pixels)).astype(np.int8)
    if not (changes := np.count_nonzero(slopes)):
        return Verdict.SOUND, ""
    if _rings(pixels):
        return Verdict.JPEG, ""
    if 1 - changes / len(slopes) < _MIN_FLAT_SHARE:
        return Verdict.SOFT, ""
    edges = _edges(pixels, slopes)
    gaps = edges.high - edges.low
    is_short = edges.is_ramp & (edges.between <= _MAX_RAMP_PIXELS)
    if np.count_nonzero(gaps == np.ptp(pixels)) >= 0.75 * np.count_nonzero(gaps):
        is_short &= edges.steepest >= _MIN_BINARY_SLOPE * gaps
    fractions = np.count_nonzero(pixels != np.rint(pixels)) if values.dtype.kind == "f" else 0
    if fractions:
        return _judge_fractions(edges, is_short, int(fractions))
    if 2 * is_short.sum() < edges.is_ramp.sum():
        return Verdict.SOFT, ""
    return _judge_whole_numbers(edges, is_short)


def _judge_fractions(edges: _Edges, is_short: Array, fractions: int) -> tuple[Verdict, str]:
    """Fractions are blends if they lie on short ramps between flat parts of whole numbers."""
    joins_classes = (edges.low % 1 == 0) & (edges.high % 1 == 0)
    is_blend = is_short & joins_classes
    if is_blend.sum() < max(_MIN_RAMPS, fractions / _MAX_FRACTIONS_PER_RAMP):
        return Verdict.SOFT, ""
    is_resized = 2 * is_blend.sum() >= np.sum((edges.between > 0) & (edges.low < edges.high))
    # Small objects run together, so that a mask of many classes has few plain ramps.
    if len(np.union1d(edges.low[is_blend], edges.high[is_blend])) > 2:
        is_resized |= joins_classes.mean() >= 0.9
    return _verdict(edges, is_blend) if is_resized else (Verdict.SOFT, "")


def _judge_whole_numbers(edges: _Edges, is_short: Array) -> tuple[Verdict, str]:
    """Rounded blends look like thin classes, but vary along the edge between two classes."""
    gaps = edges.high - edges.low
    is_blend = is_short & (edges.between < gaps - 1)  # layers pass through every class
    is_wide = gaps > 2
    if is_wide.mean() < _MIN_WIDE_SHARE:
        return Verdict.SOUND, ""
    thin_classes = np.count_nonzero(is_wide & (edges.between > 0) & ~edges.is_ramp)
    if is_blend.sum() < max(_MIN_RAMPS, _MIN_RAMP_SHARE * is_wide.sum(), 2 * thin_classes):
        return Verdict.SOUND, ""
    blends = np.unique(np.stack([edges.low, edges.high, edges.first], 1)[is_blend], axis=0)
    pairs, variety = np.unique(blends[:, :2], axis=0, return_counts=True)
    for low, high in pairs[variety >= np.minimum(pairs[:, 1] - pairs[:, 0] - 1, 4)][:1]:
        return _verdict(edges, is_blend & (edges.low == low) & (edges.high == high))
    return Verdict.SOUND, ""


def _verdict(edges: _Edges, is_blend: Array) -> tuple[Verdict, str]:
    at = is_blend.argmax()
    return (
        Verdict.RESIZED,
        f"{edges.first[at]:.4g} between {edges.low[at]:g} and {edges.high[at]:g}",
    )


def _edges(pixels: Array, slopes: Array) -> _Edges:
    bounds = np.flatnonzero(np.diff(slopes != 0, prepend=False, append=False))
    starts, stops = bounds[::2], bounds[1::2]
    climbs = np.abs(np.add.reduceat(slopes, starts, dtype=np.int64))
    ends, between = (pixels[starts], pixels[stops]), stops - starts - 1
    is_ramp = (between > 0) & (climbs == between + 1)
    steepest = np.maximum.reduceat(np.abs(np.diff(pixels)), starts)
    low, high = np.minimum(*ends), np.maximum(*ends)
    return _Edges(low, high, between, pixels[starts + 1], is_ramp, steepest)


def _rings(pixels: Array) -> bool:
    """Whether a mask of black and white has JPEG's specks, which are nearly black or white."""
    top = pixels.max()
    if pixels.min() != 0 or top not in (1, 255):
        return False
    levels = pixels * (255 / top)
    changes = np.diff(levels, prepend=0, append=0) != 0
    is_speck = (levels > 0) & (levels < 255) & changes[1:] & changes[:-1]
    if is_speck.sum() < _MIN_RAMPS:
        return False
    specks = levels[is_speck]
    dark, light = specks[specks <= _MAX_RINGING], specks[specks >= 255 - _MAX_RINGING]
    has_both = all(len(np.unique(s)) > 1 and len(s) > len(specks) / 10 for s in (dark, light))
    is_sharp = np.count_nonzero(np.abs(np.diff(levels)) > 200) >= _MIN_RAMPS
    return bool(has_both and is_sharp and len(dark) + len(light) >= 0.9 * len(specks))
