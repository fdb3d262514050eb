"""Makes a probe that shows a leak as small as it can be while it still does."""

from collections.abc import Callable

import numpy as np

from pktjax.errors import InputError
from pktjax.probing.attempt_pool import ANSWER, CLOCK, PROBLEM
from pktjax.probing.edits import Probe

Shows = Callable[[Probe], bool]


def shrink(probe: Probe, shows: Shows) -> Probe:
    """Drops rows and undoes edits, until neither helps."""
    while True:
        smaller = narrow_edit(_drop_rows(probe, _guarded(shows)), shows)
        if len(smaller.edited) == len(probe.edited):
            return smaller
        probe = smaller


def narrow_edit(probe: Probe, shows: Shows) -> Probe:
    """Edits fewer rows, and then fewer columns."""
    holds = _guarded(shows)
    probe = probe.editing_only(_fewest(probe.edited, lambda x: holds(probe.editing_only(x))))
    groups = column_groups(probe.changed_columns())
    for group in groups if len(groups) > 1 else ():
        if holds(fewer := probe.undoing(group)):
            probe = fewer
    return probe


def _drop_rows(probe: Probe, holds: Shows) -> Probe:
    """Drops rows from both tables: other students', then the watched student's."""
    spare = np.setdiff1d(probe.before.index, probe.watched)
    is_own = np.isin(spare, probe.history_of(probe.watched[0]))
    # Without the catalogue, such an edit could renumber ids, which would pass for the leak.
    is_needed = (spare < 0) & (probe.changes_shape or "problem" in probe.changed_columns())

    def without(probe: Probe, rows: np.ndarray) -> Probe:
        others = np.setdiff1d(probe.before.index, rows)
        kept = _fewest(rows, lambda x: holds(probe.keeping_only(np.r_[others, x])))
        return probe.keeping_only(np.r_[others, kept])

    return without(without(probe, spare[~is_own & ~is_needed]), spare[is_own])


def column_groups(columns: list[str]) -> list[list[str]]:
    """Joins the columns that can only change together."""
    together = [PROBLEM, CLOCK, *([ANSWER] if "correct" in columns else [])]
    groups = [[name for name in group if name in columns] for group in together]
    alone = [[name] for name in columns if not any(name in group for group in together)]
    return [group for group in [*groups, *alone] if group]


def _fewest(labels: np.ndarray, suffices: Callable[[np.ndarray], bool]) -> np.ndarray:
    """Delta debugging, with a number of trials that grows with the logarithm of the labels."""
    if not len(labels) or suffices(labels[:0]):
        return labels[:0]
    for single in (labels[:1], labels[-1:]) if len(labels) > 1 else ():
        if suffices(single):
            return single
    size = len(labels) // 2
    while size:
        starts = [*range(0, len(labels), size)]
        tried = starts if len(starts) <= 4 else [*starts[:2], *starts[-2:]]
        trials = (np.delete(labels, slice(start, start + size)) for start in tried)
        fewer = next(filter(suffices, trials), None)
        labels = labels if fewer is None else fewer
        size = size // 2 if fewer is None else min(size, len(labels) // 2)
    return labels


def _guarded(shows: Shows) -> Shows:
    def holds(probe: Probe) -> bool:
        student = probe.after["student"].to_numpy()
        clocks = (probe.after[name].astype("int64").to_numpy() for name in CLOCK)
        if any(np.any((np.diff(x) < 0) & (student[1:] == student[:-1])) for x in clocks):
            return False
        try:
            return probe.is_usable and shows(probe)
        except InputError:
            return False  # a model need not cope with the tiny tables that shrinking tries

    return holds
