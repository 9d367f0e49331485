"""What the tests' own comparison sees. tests/base/local_sizes_test.cpp asks the same of `verify`'s."""

import numpy as np
import pytest

from support import assert_close, normal


def with_values(array, where, values):
    array = array.astype(np.float64)
    array[where] = values
    return array


IMAGE = normal(1, 8, 16, 16)
# Each has large values, and an element that is not among them.
UNEVEN = {
    "nodata": (with_values(IMAGE, np.s_[..., 6:9, 6:9], 1e20 * IMAGE[..., 6:9, 6:9]), (0, 3, 9, 9)),
    "boxes": (normal(50, 6) * [2000, 2000, 2000, 2000, 0.3, 80], (7, 4)),
    "one loud row": (normal(2, 100) * [[1e6], [1]], (1, 5)),
    "causal mask": (with_values(normal(32, 32), np.triu_indices(32, 1), -1e9), (20, 3)),
    "banned tokens": (with_values(normal(1000), np.s_[100:], -3e38), (5,)),
}


@pytest.mark.parametrize("name", UNEVEN)
def test_large_values_hide_no_error_in_small_ones(name):
    expected, where = UNEVEN[name]
    assert_close(expected * (1 + 1e-6) + 1e-6, expected)
    with pytest.raises(AssertionError, match="differs in 1 of"):
        assert_close(with_values(expected, where, expected[where] + 0.14), expected)


@pytest.mark.parametrize(
    "expected",
    [
        normal(1, 50000),
        normal(2, 50000),
        np.tile(normal(1000), (8, 1)),
        normal(1000) + 1e-4 * normal(8, 1000),
        np.maximum(normal(64, 7, 7) + 2 * normal(64, 1, 1), 0),
    ],
    ids=["logits", "two rows", "copies", "similar rows", "idle channels"],
)
def test_values_that_are_small_by_chance_may_have_the_errors_of_the_rest(expected):
    expected = 1000 * expected.astype(np.float64)
    assert_close(expected + 1e-5 * expected.max(), expected)
