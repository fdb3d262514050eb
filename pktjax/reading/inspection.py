"""Summarises a log: what was read, what was set aside, and the shape of each assignment."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pktjax.reading.log import Log
from pktjax.reading.ordering import rank_in_time
from pktjax.sorting import changes, in_a_run, sort_order


class Inspection(NamedTuple):
    rows: pd.DataFrame  # `what` and `rows`: read, kept as attempts, and set aside for each reason
    assignments: pd.DataFrame  # a row per assignment


def inspect(log: Log) -> Inspection:
    """Describes a log: its `rows`, and its `assignments`.

    A history is one student's attempts in one assignment, and `length_p50` to `length_max` are
    their lengths. `out_of_order` counts the attempts that the file lists after a later one of the
    same history, `tied` those that tie with another of it, and `with_code` those with any code.

    Example:
        >>> pktjax.inspect(pktjax.read_log("log.csv")).assignments["problems"].tolist()
        [3]
    """
    counts = {"read": log.rows_read, "attempts": len(log.attempts)}
    counts |= {f"set aside: {reason}": count for reason, count in log.set_aside.items()}
    rows = pd.DataFrame({"what": list(counts), "rows": list(counts.values())})

    attempts = log.attempts
    assignment, names = pd.factorize(attempts["assignment"], sort=True)
    history = pd.factorize(pd.factorize(attempts["student"])[0] * len(names) + assignment)[0]
    rank, moment = rank_in_time(attempts), attempts["moment"].to_numpy()
    in_file, in_time = sort_order(attempts["row"].to_numpy()), sort_order(history, moment)
    out_of_order, tied = np.empty((2, len(attempts)), bool)
    listed = pd.Series(rank[in_file])
    out_of_order[in_file] = listed < listed.groupby(history[in_file]).cummax()
    tied[in_time] = in_a_run(changes(history[in_time], moment[in_time]))
    with_code = attempts["code"].str.strip().ne("") if "code" in attempts else False
    counted = {"out_of_order": out_of_order, "tied": tied, "with_code": with_code}

    by_assignment = attempts[["problem", "correct"]].assign(**counted).groupby(assignment)
    lengths = pd.Series(assignment).groupby(history).agg(["first", "size"]).groupby("first")["size"]
    assignments = pd.DataFrame(
        {
            "assignment": names,
            "students": lengths.size(),
            "problems": by_assignment["problem"].nunique(),
            "attempts": by_assignment.size(),
            "share_correct": by_assignment["correct"].mean(),
            **{f"length_p{p}": lengths.quantile(p / 100) for p in (50, 75, 95)},
            "length_max": lengths.max(),
            **{name: by_assignment[name].sum() for name in counted},
        }
    )
    return Inspection(rows, assignments.reset_index(drop=True))
