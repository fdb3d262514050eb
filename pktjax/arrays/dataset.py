"""Everything that the trainings of a sweep share, and the order in which each reads it."""

from typing import NamedTuple

from pktjax.arrays.attempts import FITTED, Array, Attempts


class Dataset(NamedTuple):
    """Axes as in `Attempts`, and `F` folds."""

    attempts: Attempts  # the fields in `FITTED` have F as a first axis
    starts: Array  # [B] int32, each history's first row
    # Each row's share of its student's loss, or 1. It is 0 for a row that is only context, and for
    # an item that the fold's training students never attempted.
    weight: Array  # [F, N] float32

    def of_fold(self, fold: int) -> Attempts:
        fitted = {x: getattr(self.attempts, x) for x in FITTED}
        return self.attempts.replace(
            **{name: x[fold] for name, x in fitted.items() if x is not None}
        )


class Plan(NamedTuple):
    """The histories in every batch of one training, padded with NONE."""

    training: Array  # [epochs, batches, B] int32
    validation: Array  # [batches, B] int32
