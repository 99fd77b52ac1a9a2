"""Findings on the size of the values that reach a model's first layers with weights."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nbfeed.checks.matrices import place
from nbfeed.columns import Array
from nbfeed.findings import Finding, Location, finding
from nbfeed.findings.wording import joined, quote
from nbfeed.kinds.images.pixel_range import PIXEL_RANGE, may_be_pixels
from nbfeed.models.ranges import LARGE_VALUE, Range
from nbfeed.models.trace import LARGE_PIXEL, Arrays, LayerInput

_MAX_SCALED_SPREAD = 6  # of pixels from 0 to 1, from -1 to 1, or standardised
_MIN_SHRINKING = 50  # a division by 255, less what standardising gives back

# The features of one batch, and what the layers got on it.
Batch = tuple[Arrays, Sequence[LayerInput]]


def magnitude_findings(
    batches: Sequence[Batch], ranges: Mapping[str, Range], *, is_keras: bool
) -> Iterator[Finding]:
    """`ranges` covers every row, for each feature that the model takes as a quantity."""
    features, layers = batches[0]
    images = [key for key in ranges if may_be_pixels(features[key].shape[1:])]
    misread = [f for key in images for f in _pixel_finding(key, features[key], ranges[key], layers)]
    yield from misread
    ranges = {k: r for k, r in ranges.items() if all(k not in f.keys for f in misread)}
    limits = {
        k: LARGE_PIXEL if k in images and _is_8_bit(r) else LARGE_VALUE for k, r in ranges.items()
    }
    peaks: dict[Location, tuple[float, str]] = {}
    for batch in batches:
        for location, peak, layer in _unscaled_columns(batch, limits):
            peaks[location] = max(peaks.get(location, (0, layer)), (peak, layer))
    if peaks:
        are_pixels = all(limits[location.key] == LARGE_PIXEL for location in peaks)
        yield _unscaled_finding(peaks, are_pixels=are_pixels, is_keras=is_keras)


def _is_8_bit(pixels: Range) -> bool:
    return pixels.low >= 0 and LARGE_PIXEL <= pixels.high <= 255


def _pixel_finding(
    key: str, images: Array, pixels: Range, layers: Sequence[LayerInput]
) -> Iterator[Finding]:
    """Compares the images' contrast with that of the first layer input that may hold them."""
    layer = next((x for x in layers if x.values.size == images.size or x.values.ndim == 4), None)
    if layer is None or not (before := _contrast(images)):
        return
    low, high, after = layer.values.min(), layer.values.max(), _contrast(layer.values)
    is_scaled = 0.5 <= pixels.high - pixels.low <= _MAX_SCALED_SPREAD
    # Caffe's preprocessing only subtracts means of about 120.
    is_offset = max(-low, high) > _MIN_SHRINKING * after
    if is_scaled and after and (before > _MIN_SHRINKING * after or is_offset):
        expected = "0 to 255"
        advice = "give it the pixels unscaled, or take the rescaling out of the model"
    elif _is_8_bit(pixels) and after > 1.9 * before:
        expected, advice = "0 to 1", "divide the pixels by 255"
    else:
        return
    message = (
        f"{quote(key)} lies from {pixels.low:.4g} to {pixels.high:.4g}, but the model scales it as "
        f"if it were {expected}, so {layer.name} gets {low:.4g} to {high:.4g}"
    )
    yield finding(PIXEL_RANGE, message, advice, keys=[key])


def _contrast(images: Array) -> float:
    """The widest range within one channel, whether the channels come first or last."""
    images = images.astype(np.float32)
    if images.ndim != 4:
        return float(np.ptp(images))
    return float(min(np.ptp(images, axis=axes).max() for axes in ((0, 1, 2), (0, 2, 3))))


def _unscaled_columns(
    batch: Batch, limits: Mapping[str, float]
) -> Iterator[tuple[Location, float, str]]:
    """The large columns that reach a layer as they are, each with its peak and that layer."""
    features, layers = batch
    large: dict[Location, float] = {}
    for key, limit in limits.items():
        array = features[key]
        has_columns = array.ndim == 2 and array.shape[1] > 1 and limit == LARGE_VALUE
        peaks = _column_peaks(array if has_columns else array.reshape(-1, 1))
        for column in np.flatnonzero(peaks >= limit).tolist():
            large[Location(key, column if has_columns else None)] = float(peaks[column])
    for layer in layers if large else ():
        if layer.is_normalised:
            continue
        peaks = _column_peaks(layer.values)
        locations = [
            location for location, peak in large.items() if np.isclose(peaks, peak, 1e-2).any()
        ]
        if not locations and layer is layers[0] and peaks.max() >= LARGE_VALUE:
            locations = list(large)  # the model has changed them, but not by enough
        yield from ((location, large.pop(location), layer.name) for location in locations)


def _column_peaks(values: Array) -> Array:
    grid = values.reshape(-1, values.shape[-1]).astype(np.float64)
    return np.asarray(np.abs(grid).max(axis=0, initial=0))


def _unscaled_finding(
    peaks: Mapping[Location, tuple[float, str]], *, are_pixels: bool, is_keras: bool
) -> Finding:
    locations = sorted(peaks, key=lambda location: (location.key, location.column or 0))
    peak, layer = max(peaks.values())
    columns = joined([place(location.key, location.column) for location in locations], 4)
    verb = "reaches" if len(locations) == 1 else "reach"
    if are_pixels:
        advice = "divide the pixels by 255"
        if is_keras:
            advice += ", or start the model with Rescaling(1 / 255)"
    else:
        first = "a Normalization layer, adapted to them" if is_keras else "nn.BatchNorm1d"
        advice = (
            "standardise by the training rows' statistics, as nbfeed.fit_preprocessor "
            f"does, or start the model with {first}"
        )
    return finding(
        "unscaled-input",
        f"{columns} {verb} {layer} unscaled, with values as large as {peak:,.0f}",
        f"{advice}; such values saturate a layer, or make the loss diverge in the first steps",
        keys=dict.fromkeys(location.key for location in locations),
        count=len(locations),
        locations=locations,
    )
