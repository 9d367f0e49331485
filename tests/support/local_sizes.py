"""The size that each element of a result is judged against.

The rule and its reasons are in src/base/local_sizes.cpp, which `planish verify` uses.
"""

import numpy as np

SLICE_SLACK = 4
NEIGHBOUR_SLACK = 128
ODDS_AGAINST_CHANCE = 1e3


def local_sizes(values, tolerance):
    values = np.asarray(values, np.float64)
    magnitudes = np.where(np.isfinite(values), np.abs(values), 0)
    largest = magnitudes.max(initial=0)
    if largest == 0 or values.size == 1:
        return np.full(values.shape, largest)
    least = min(largest, 1) * np.clip(100 * tolerance, 0.01, 1)
    with np.errstate(all="ignore"):
        by_slices = SLICE_SLACK * _by_slices(values, magnitudes)
        by_neighbours = NEIGHBOUR_SLACK * _by_neighbours(values, magnitudes)
    return np.clip(np.minimum(by_slices, by_neighbours), least, largest)


def _by_slices(values, magnitudes):
    sizes, gains = np.inf, 1
    finite = np.isfinite(values)
    for axis, length in enumerate(values.shape):
        each = {"axis": tuple(other for other in range(values.ndim) if other != axis), "keepdims": True}
        spreads = values.max(where=finite, initial=-np.inf, **each)
        spreads -= values.min(where=finite, initial=np.inf, **each)
        varies = spreads > 0
        if length == 1 or not varies.any():
            continue
        largest, nonzero = magnitudes.max(**each), np.count_nonzero(magnitudes, **each)
        usual, usual_spread = (np.quantile(a[varies], 0.5, method="lower") for a in (largest, spreads))
        chance = (ODDS_AGAINST_CHANCE * length) ** (1 / (nonzero - 1))
        share = np.where(varies & (nonzero > 1), np.fmin(1, chance * spreads / usual_spread), 1)
        own = np.maximum(largest, share * usual)
        sizes, gains = np.minimum(sizes, own), np.maximum(gains, own / usual)
    return sizes * gains


def _by_neighbours(values, magnitudes):
    sizes = magnitudes.copy()
    for axis in range(values.ndim):
        own, found = magnitudes.swapaxes(0, axis), sizes.swapaxes(0, axis)
        np.maximum(found[1:], own[:-1], out=found[1:])
        np.maximum(found[:-1], own[1:], out=found[:-1])
    flat = values.ravel()
    counted = np.append(True, flat[1:] != flat[:-1]) & (magnitudes.ravel() > 0)
    quartile = np.quantile(magnitudes.ravel()[counted], 0.25, method="lower")
    return np.where(sizes > 0, np.maximum(sizes, quartile), np.inf)
