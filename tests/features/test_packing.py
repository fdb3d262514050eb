import jax
import numpy as np
import pytest

from pktjax import InputError
from pktjax.models import Sizes, pack_attempts

SIZES = Sizes(items=3, tokens=4, paths=5)
ARRAYS = {
    "items": [[99, 2, 1], [0, 1, 2]],
    "correct": [[7, 1, 0], [0, 0, 1]],
    "mask": [[0, 1, 1], [1, 1, 1]],
    "moment": [[9, 1, 4], [4, 5, 5]],
    "paths": np.random.default_rng(0).integers([4, 5, 4], size=(2, 3, 4, 3)),
}


def test_real_attempts_come_first_and_ties_do_not_see_each_other():
    attempts = pack_attempts(SIZES, **ARRAYS)
    assert attempts.lengths.tolist() == [2, 3]
    assert attempts.items[:5, 0].tolist() == [2, 1, 0, 1, 2]
    assert attempts.correct[:5].tolist() == [True, False, False, False, True]
    assert attempts.visible[:5].tolist() == [0, 1, 0, 1, 1]
    assert pack_attempts(SIZES, **ARRAYS | {"moment": None}).visible[:5].tolist() == [0, 1, 0, 1, 2]
    written = ARRAYS["paths"].reshape(6, 4, 3)[1:]
    real = written[..., 1] != 0
    np.testing.assert_array_equal(attempts.paths[:5] >= 0, real)
    np.testing.assert_array_equal(attempts.path_table[attempts.paths[:5][real]], written[real])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mask": None}, "items must be whole, from 0 and below 3, not 99"),
        ({"correct": [[0, 0.5, 0], [0, 0, 0]]}, "correct must be"),
        ({"correct": [0, 1, 0]}, "correct needs 2 axes"),
        ({"moment": [[0, 2, 1], [1, 2, 3]]}, "must not decrease"),
        ({"paths": ARRAYS["paths"] + 1}, "paths must be"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        pack_attempts(SIZES, **ARRAYS | change)


def test_large_times_keep_their_ties_beside_traced_answers():
    moment, items = 1.7e9 + np.array([[0, 10, 20, 20.0]]), np.zeros((1, 4), int)
    visible = jax.jit(lambda x: pack_attempts(SIZES, items, x, moment=moment).visible)
    assert visible(items).tolist() == [0, 1, 2, 2]
