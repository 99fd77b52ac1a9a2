"""Finding the columns whose sum or difference is a target."""

import numpy as np

from nbfeed.columns import Array

_MAX_COLUMNS = 256
_MIN_ROWS, _MIN_SPARE_ROWS, _FITTED_ROWS = 30, 10, 512
_MAX_ROUNDING = 0.002  # as a share of the target's standard deviation


def signs_of_sum(features: Array, target: Array) -> Array | None:
    """-1, 0 or 1 for each column of `features`, if two or more of them add up to the target."""
    if (
        not 2 <= features.shape[1] <= _MAX_COLUMNS
        or (weights := _weights(features, target)) is None
    ):
        return None
    signs = np.where(np.abs(np.abs(weights) - 1) < 0.05, np.sign(weights), 0)
    if len(terms := np.flatnonzero(signs)) < 2:
        return None
    noise = np.sqrt(np.nanmean((features[:, terms] @ signs[terms] - target) ** 2))
    are_needed = (np.nanstd(features[:, terms], axis=0) > 10 * noise).all()
    return signs if are_needed and noise <= _MAX_ROUNDING * target.std() else None


def _weights(features: Array, target: Array) -> Array | None:
    """The least-squares weights on complete rows, with 0 for columns that are too often NaN."""
    missing = np.isnan(features)
    for max_share in (0.5, 0.1, 0):
        columns = np.flatnonzero(missing.mean(axis=0) <= max_share)
        rows = np.flatnonzero(~missing[:, columns].any(axis=1))
        if len(rows) >= max(len(columns) + _MIN_SPARE_ROWS, _MIN_ROWS):
            break
    else:
        return None
    rows = rows[:: max(len(rows) // _FITTED_ROWS, 1)]
    x, y = features[np.ix_(rows, columns)], target[rows]
    varies = np.ptp(x, axis=0) > 0
    weights = np.zeros(features.shape[1])
    weights[columns[varies]] = _solved(np.column_stack([x[:, varies], y]))
    return weights


def _solved(grid: Array) -> Array:
    """The weights of all other columns for the last, by elimination in the normal equations.

    A column that depends on earlier ones, as the last of a one-hot group does, gets 0, where
    `lstsq` would spread the weight over the group.
    """
    grid = grid - grid.mean(axis=0)
    gram = np.einsum("ij,ik->jk", grid, grid)
    sizes, is_used = np.diag(gram).copy(), np.zeros(len(gram) - 1, bool)
    for column in range(len(is_used)):
        if gram[column, column] > 1e-12 * sizes[column]:
            pivot = gram[column] / gram[column, column]
            gram -= np.outer(gram[:, column], pivot)
            gram[column], is_used[column] = pivot, True
    return np.where(is_used, gram[:-1, -1], 0)
