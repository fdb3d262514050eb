import numpy as np
import pytest

from pktjax.sorting import sort_order


# The scales give keys that fit into one integer together, only one by one, and not at all.
@pytest.mark.parametrize("scale", [1, 2**30, 2**60, 0.5])
@pytest.mark.parametrize("size", [0, 1, 256, 1000])
def test_agrees_with_lexsort(scale, size):
    keys = np.random.default_rng(0).integers(-7, 8, (3, size)) * scale
    np.testing.assert_array_equal(sort_order(*keys), np.lexsort(keys[::-1]))
