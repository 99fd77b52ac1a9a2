"""Pixels that were divided by 255 twice, with no model to ask."""

import numpy as np
import pytest
from support.tools import alarms, the

from nbfeed import Feed, check

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (20, 28, 28, 3)).astype("float32")
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
SCALINGS = {
    "0 to 1": lambda x: x / 255,
    "-1 to 1": lambda x: x / 127.5 - 1,
    "ImageNet": lambda x: (x / 255 - MEAN) / DEVIATION,
    "channels first": lambda x: np.moveaxis(x, -1, 1) / 255,
    "grey": lambda x: x[..., 0] / 255,
    "flat": lambda x: x[..., 0].reshape(20, -1) / 255,
    "resized": lambda x: (x + x[:, ::-1]) / 2 / 255,
}


@pytest.mark.parametrize("kind", SCALINGS)
def test_pixels_are_to_be_divided_once(kind):
    assert alarms(check(SCALINGS[kind](PIXELS))) == []
    assert alarms(check(SCALINGS[kind](PIXELS / 255))) == ["pixel-range"]


def test_dark_images_are_known_by_their_levels_and_small_measurements_are_left_alone():
    assert alarms(check(PIXELS // 2 / 255 / 255)) == ["pixel-range"]
    assert alarms(check(RANDOM.uniform(0, 0.003, PIXELS.shape))) == []
    assert alarms(check(np.r_[np.zeros_like(PIXELS[:1]), PIXELS / 255])) == []


def test_the_step_that_divides_again_is_named():
    def rescale(x):
        return x / 255

    finding = the("pixel-range", check(Feed(PIXELS / 255).map(rescale)))
    assert "map(rescale)" in finding.message
