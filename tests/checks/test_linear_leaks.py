"""Leaks through noise, in windows and as sums, each beside sound data that looks like it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.tools import alarms, the

from nbfeed import check
from nbfeed.findings.catalogue import definition_of
from nbfeed.sources import streams

RANDOM = np.random.default_rng(0)
A, B, C = RANDOM.standard_normal((3, 600))
WALK = np.cumsum(RANDOM.standard_normal(30_000))
STEPS = sliding_window_view(WALK, 30)  # 24 steps of the past, and 6 of the future
SENSORS = sliding_window_view(np.c_[RANDOM.random((630, 2)), WALK[:630]], 30, 0).swapaxes(1, 2)
ORDER = RANDOM.permutation(len(STEPS))
CLASSES = RANDOM.integers(0, 2, 600)
GAPS = np.where(np.arange(600) % 7, A, np.nan)

LEAKS = {
    "noise": ({"a": A + B / 50, "c": C}, A, "'a' is a copy of the target 'target', but for noise"),
    "noise on classes": ({"a": CLASSES + B / 100, "c": C}, CLASSES, "'a' is a copy"),
    "noise in a matrix": (np.c_[C, A + B / 100], A, "features[:, 1] is a copy"),
    "noise in other units": ({"a": 7 - 30 * (A + B / 500)}, A, "'a' is a rescaled copy"),
    "noise and gaps": ({"a": GAPS + B / 100}, A, "'a' is a copy"),
    "noise on a walk": ({"a": WALK[:600] + B / 100}, WALK[:600], "'a' is a copy"),
    "one channel": (STEPS[:, :24, None], STEPS[:, 23], "features[:, 23, 0] is a copy"),
    "shuffled": (STEPS[ORDER, :24, None], STEPS[ORDER, 20], "features[:, 20, 0] is a copy"),
    "three channels": (SENSORS[:, :24], SENSORS[:, 23, 2], "features[:, 23, 2] is a copy"),
    "rank 4": (SENSORS[:, :24].reshape(-1, 4, 6, 3), SENSORS[:, 23, 2], "[:, 3, 5, 2] is a copy"),
    "standardised window": (SENSORS[:, :24] / 9 - 1, SENSORS[:, 23, 2], "is a rescaled copy"),
    "horizon": (STEPS[:, :24], STEPS[:, 22:28], "[:, 22] is a copy of the target target[:, 0]"),
    "horizon of channels": (SENSORS[:, :24], SENSORS[:, 23:29], "target[:, 0, 0]"),
    "horizon as long": (STEPS[:, :12], STEPS[:, 11:23], "features[:, 11] is a copy"),
    "sum": ({"a": A, "c": C, "b": B}, A + B, "is the sum of 'a' and 'b'"),
    "sum of float32": (np.float32([A, C, B]).T, np.float32(A + B), "features[:, 2]"),
    "difference with gaps": ({"a": GAPS, "b": B, "c": C}, A - B, "is 'a' minus 'b'"),
    "sum beside dummies": (np.c_[CLASSES, 1 - CLASSES, A, A, B], A + B, "is the sum of"),
}
SOUND = {
    "a good predictor": ({"a": A + B / 5}, A),
    "a sum with noise": ({"a": A, "b": B}, A + B + C / 10),
    "a linear model": ({"a": A, "b": B}, 2 * A - 3 * B),
    "a walk": (STEPS[:, :24], STEPS[:, 24]),
    "a walk's windows": (STEPS[:, :24, None], STEPS[:, 24:]),
    "a walk's last step": (STEPS[:, 23], STEPS[:, 24]),
    "a shuffled walk": (STEPS[ORDER, :24, None], STEPS[ORDER, 24]),
    "a shuffled walk's last step": (STEPS[ORDER, 23], STEPS[ORDER, 24]),
    "a part of a shuffled walk": (STEPS[ORDER[:3000], 23], STEPS[ORDER[:3000], 24]),
    "windows that do not overlap": (
        STEPS[ORDER[ORDER % 30 == 0], :24],
        STEPS[ORDER[ORDER % 30 == 0], 24],
    ),
    "prices in cents": (STEPS[ORDER, 22:24].round(2), STEPS[ORDER, 24].round(2)),
    "a straight line": (
        sliding_window_view(np.arange(600) / 3, 24)[..., None],
        np.arange(24, 601) / 3,
    ),
    "each next step": (SENSORS[:, :24], SENSORS[:, 1:25, 2]),
    "denoising": (SENSORS + RANDOM.normal(0, 0.001, SENSORS.shape), SENSORS),
    "an autoencoder": (SENSORS, SENSORS),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_linear_leak_is_found_and_located(kind):
    x, y, expected = LEAKS[kind]
    assert expected in the("target-leak", check(x, y)).message


@pytest.mark.parametrize("kind", SOUND)
def test_sound_look_alikes_are_no_leaks(kind):
    assert "target-leak" not in alarms(check(*SOUND[kind]))


def test_a_window_is_to_be_shortened_and_not_dropped():
    leak = the("target-leak", check(*LEAKS["one channel"][:2]))
    assert leak.help.startswith("end each window before the target")
    assert definition_of(leak).remedies == ()
    assert "judged on 4,096 of the rows" in leak.message


def test_a_stream_in_small_parts_gives_the_same_finding(monkeypatch):
    table = pa.Table.from_pandas(pd.DataFrame({"a": A, "b": B, "y": A + B}))
    whole = the("target-leak", check(table, "y"))
    monkeypatch.setattr(streams, "PART_BYTES", 1)
    assert the("target-leak", check(table.to_reader(70), "y")) == whole
    assert whole.keys == ("a", "b", "y")
