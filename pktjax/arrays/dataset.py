"""Everything that the trainings of a sweep share, and the order in which each reads it."""

from typing import NamedTuple

from pktjax.arrays.attempts import Array, Attempts


class Dataset(NamedTuple):
    """Axes as in `Attempts`, and `F` folds."""

    # `paths`, `path_table` and `difficulty` are fitted to each fold, and have F as a first axis.
    attempts: Attempts
    starts: Array  # [B] int32, each history's first row
    weight: Array  # [N] float32, each row's share of its student's loss; 0 if it is only context

    def of_fold(self, fold: int) -> Attempts:
        fitted = {x: getattr(self.attempts, x) for x in ("paths", "path_table", "difficulty")}
        return self.attempts.replace(
            **{name: x[fold] for name, x in fitted.items() if x is not None}
        )


class Plan(NamedTuple):
    """The histories in every batch of one training, padded with NONE."""

    training: Array  # [epochs, batches, B] int32
    validation: Array  # [batches, B] int32
