"""The check of a log between reading and modelling: its order, its repeats and its ties.

What would silently change a result is refused, naming the options that settle it. What the user
has settled becomes a finding. Marks are checked as they are read, in `outcomes`.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from pktjax.errors import InputError
from pktjax.reading.cleaning import complete
from pktjax.reading.log import FINDINGS
from pktjax.reading.merging import merge_rows
from pktjax.reading.options import Options
from pktjax.reading.ordering import arrange, clocks_of, level_incomparable_orders, rank_in_time
from pktjax.reading.repeats import originals
from pktjax.reading.table import Table
from pktjax.reading.unmapped import refuse_unmapped_order
from pktjax.sorting import changes, in_a_run, sort_order

ABOUT_ORDER = ("little-history", "no-time", "rows-in-order", "ties-kept")  # findings
_SAMPLE = 100_000  # rows, of whole students: a pattern that matters shows in so many
_WIDER_SAMPLE = 600_000  # to count the copies, once there are any
_MANY_COPIES = 0.02  # share of rows
_MANY_TIES = 0.05  # share of attempts
_HIDDEN, _FEWEST_HIDDEN = 0.5, 10  # share and number of attempts that tie with the one before


def check(table: Table, options: Options) -> tuple[pd.DataFrame, Options]:
    """The attempts in order, and the options by which they were put in it."""
    _drop_stopped_clock(table, options)
    table.cells = level_incomparable_orders(table.cells)
    sample = _some_students(table.cells, _SAMPLE)
    _check_repeats(table, options, sample)
    attempts = complete(table)
    applied = replace(options, rows_in_order=_rows_are_in_order(table, attempts, options))
    is_told = options.order == "file" or applied.rows_in_order or table.is_settled
    if not (is_told or clocks_of(attempts)):
        refuse_unmapped_order(table, sample)
    attempts = arrange(attempts, applied)
    findings, notes = describe_order(attempts, options, is_vouched=applied.rows_in_order)
    if "little-history" in findings and not (options.keep_ties or table.is_settled):
        clocks = " and ".join(repr(table.label(name)) for name in clocks_of(attempts))
        raise InputError(
            f"{table.name}, by {clocks}: {findings['little-history']} If each student's rows are "
            "oldest first, give --rows-in-order. If the attempts really tie, give --keep-ties. If "
            "another column is finer, give --column time=NAME or --column order=NAME."
        )
    table.findings |= findings
    table.notes += notes
    return attempts, applied


def describe_order(
    attempts: pd.DataFrame, options: Options, *, is_vouched: bool = False
) -> tuple[dict[str, str], list[str]]:
    """The findings and notes about arranged attempts.

    Args:
        is_vouched: The user or the format says that the rows are in order.
    """
    if options.order == "file" or (options.trust_ties and clocks_of(attempts)):
        return {}, []
    findings, moment = {}, attempts["moment"].to_numpy()
    new_student = changes(attempts["student"].array)
    new_moment = new_student | changes(moment)
    tied, later = in_a_run(new_moment), (~new_student).sum()
    # Each assignment has its own models, and often its own counter.
    hidden = (~new_moment & ~changes(attempts["assignment"].array)).sum() if tied.any() else 0
    if options.rows_in_order or not is_vouched:
        if clocks := clocks_of(attempts):
            new_clock = changes(*(attempts[name].array for name in clocks))
            if separated := (new_moment & ~new_student & ~new_clock).sum():
                findings["rows-in-order"] = (
                    f"The rows are taken to be oldest first, on the user's word, which puts "
                    f"{separated:,} attempts after another with the same time."
                )
        elif options.rows_in_order:
            findings["rows-in-order"] = FINDINGS["rows-in-order"]
        else:
            findings["no-time"] = (
                "There is no time or order column, so file order is used. "
                "If one has another name, give --column time=NAME or --column order=NAME."
            )
    if hidden >= _FEWEST_HIDDEN and hidden > _HIDDEN * later:
        findings["little-history"] = (
            f"The models see little history: {tied.mean():.0%} of the {len(tied):,} attempts tie "
            f"with another, and {np.mean(moment == 0):.0%} are predicted with no history at all."
        )
        return findings, []
    ties = (
        f"{tied.sum():,} attempts ({tied.mean():.0%}) tie with another by the same student, "
        "and are predicted from the state before the tie."
    )
    if options.keep_ties and hidden:
        return findings | {"ties-kept": ties}, []
    advice = " If the clock is only coarse and the file is in order, give --rows-in-order."
    return findings, [ties + advice * ("time" in clocks_of(attempts))] * bool(
        tied.mean() >= _MANY_TIES
    )


def _drop_stopped_clock(table: Table, options: Options) -> None:
    """A time that never changes is no time, unless it can be that of one student's one upload."""
    cells = table.cells
    if "time" not in cells or options.keep_ties or table.is_settled:
        return
    if (time := cells["time"].min()) != cells["time"].max():
        return
    is_a_filler = time.timestamp() <= 0 and not options.time_unit
    if is_a_filler or ("order" not in cells and 1 < cells["student"].nunique() < len(cells)):
        del cells["time"]
        label = table.label("time")
        table.notes += [f"{label!r} never changes, so it is no time."] * (not table.rows_in_order)


def _some_students(cells: pd.DataFrame, rows: int) -> pd.DataFrame:
    if len(cells) <= rows:
        return cells
    return cells[pd.factorize(cells["student"])[0] % (len(cells) // rows + 1) == 0]


def _rows_are_in_order(table: Table, attempts: pd.DataFrame, options: Options) -> bool:
    """Whether the user or the format says so, and the times agree."""
    if not (options.rows_in_order or table.rows_in_order) or options.keep_ties:
        return False
    student = pd.factorize(attempts["student"])[0]
    listed = sort_order(student)
    rank = rank_in_time(attempts)[listed]
    goes_back = np.zeros(len(attempts), bool)
    goes_back[listed[1:]] = (rank[1:] < rank[:-1]) & ~changes(student[listed])[1:]
    if options.rows_in_order and goes_back.any():
        table.refuse(
            pd.Series(goes_back, table.cells.index),
            clocks_of(attempts)[0],
            "is listed after a later attempt by the same student, so --rows-in-order is not true. "
            "Put the rows oldest first, or leave that option out.",
        )
    return not goes_back.any()


def _check_repeats(table: Table, options: Options, sample: pd.DataFrame) -> None:
    if options.repeats == "merge":
        rows = len(table.cells)
        if merged := merge_copies(table):
            table.aside["merged into an earlier row that it copies"] += merged
            table.findings["repeats-merged"] = (
                f"{merged:,} of {rows:,} rows look like copies of another's answer, and are "
                "merged into it, on the user's word."
            )
        else:
            table.notes.append("No rows look like copies, so --repeats merge merges none.")
        return
    if table.has_event_ids:
        return
    copies, sources = _copies(sample, expected=False)
    if len(copies) and len(sample) < len(table.cells):
        sample = _some_students(table.cells, _WIDER_SAMPLE)
        copies, sources = _copies(sample, expected=False)
    if (share := len(copies) / len(sample)) < _MANY_COPIES:
        return
    found = f"{share:.0%} of the rows look like copies of another's answer"
    if options.repeats is None and not (table.published or table.is_settled):
        copy, source = (table.locate(sample.index[x[copies.argmin()]]) for x in (copies, sources))
        raise InputError(
            f"{table.name}: {found}, as {copy} does of {source}. An answer that is stored "
            "twice, or once for each skill, would give itself away. Give --repeats merge to make "
            "them one attempt, --repeats keep if they are real, or --column event_id=NAME."
        )
    table.findings["repeats-kept"] = (
        f"{found}, and are kept as attempts. If they are copies, every score is too high."
    )


def merge_copies(table: Table) -> int:
    """Returns how many rows were merged away."""
    copies, sources = _copies(table.cells, expected=True)
    merge_rows(table, copies, sources)
    return len(copies)


def _copies(cells: pd.DataFrame, *, expected: bool) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the copies, and of their originals."""
    in_time = sort_order(rank_in_time(cells) if clocks_of(cells) else np.arange(len(cells)))
    source = originals(cells.take(in_time), expected=expected)
    is_copy, first = source >= 0, np.where(source >= 0, source, np.arange(len(source)))
    while is_copy[first].any():  # a copy of a copy
        first = first[first]
    return in_time[is_copy], in_time[first[is_copy]]
