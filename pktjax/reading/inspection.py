"""Summarises a log: what was read, what was set aside, and the shape of each assignment."""

from typing import NamedTuple

import pandas as pd

from pktjax.reading.log import Log
from pktjax.reading.ordering import rank_in_time


class Inspection(NamedTuple):
    rows: pd.DataFrame  # `what` and `rows`: read, kept as attempts, and set aside for each reason
    assignments: pd.DataFrame  # a row per assignment


def inspect(log: Log) -> Inspection:
    """Describes a log. A history is one student's attempts in one assignment.

    In `assignments`, `out_of_order` counts the attempts that the file lists after a later one
    of the same history, and `tied` those that share their moment with another of that history.
    """
    counts = {"read": log.rows_read, "attempts": len(log.attempts)}
    counts |= {f"set aside: {reason}": count for reason, count in log.set_aside.items()}
    rows = pd.DataFrame({"what": list(counts), "rows": list(counts.values())})

    history = ["assignment", "student"]
    attempts = log.attempts.assign(rank=rank_in_time(log.attempts)).sort_values("row")
    attempts = attempts.assign(
        out_of_order=attempts["rank"] < attempts.groupby(history)["rank"].cummax(),
        tied=attempts.duplicated([*history, "moment"], keep=False),
        with_code=attempts["code"].str.strip().ne("") if "code" in attempts else False,
    )
    by_assignment = attempts.groupby("assignment")
    lengths = attempts.groupby(history).size().groupby("assignment")
    assignments = pd.DataFrame(
        {
            "students": lengths.size(),
            "problems": by_assignment["problem"].nunique(),
            "attempts": by_assignment.size(),
            "share_correct": by_assignment["correct"].mean(),
            **{f"length_p{p}": lengths.quantile(p / 100) for p in (50, 75, 95)},
            "length_max": lengths.max(),
            **{name: by_assignment[name].sum() for name in ("out_of_order", "tied", "with_code")},
        }
    )
    return Inspection(rows, assignments.reset_index())
