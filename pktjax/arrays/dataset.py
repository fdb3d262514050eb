"""Everything that the trainings of a sweep share, and the order in which each reads it."""

from typing import NamedTuple

from pktjax.arrays.attempts import Array, Attempts


class Dataset(NamedTuple):
    """Axes as in `Attempts`, and `F` folds."""

    attempts: Attempts  # less the fields in `per_fold`
    weight: Array  # [N] float32, each row's share of its student's loss; 0 if it is only context
    per_fold: dict[str, Array]  # [F, ...] fields fitted to each fold's training students

    def of_fold(self, fold: Array) -> Attempts:
        return self.attempts.replace(**{name: x[fold] for name, x in self.per_fold.items()})


class Plan(NamedTuple):
    """The histories in every batch of one training, padded with NONE."""

    training: Array  # [epochs, batches, B] int32
    validation: Array  # [batches, B] int32
