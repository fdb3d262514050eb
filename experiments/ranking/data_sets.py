"""The leaderboard's data sets, how each is scored, and the figures that others published on it."""

from typing import NamedTuple

# Which test answers count, and how much of a history a prediction reads.
LATER, PYKT, ALL = "without first answers", "as pyKT scores", "all answers"


class DataSet(NamedTuple):
    title: str
    scorings: tuple[str, ...]  # the headline, and last, that of the published figures
    published: dict[str, str]  # test AUC by model, to the places that were given
    is_course: bool = False  # it has code and no split, so every student is tested once


DATA_SETS = {
    "assist2009": DataSet(
        "pyKT's split of ASSISTments 2009",
        (LATER, PYKT),
        {"dkt": "0.7541", "dkt-plus": "0.7547", "dkvmn": "0.7473", "sakt": "0.7246"}
        | {"simplekt": "0.7744", "akt": "0.7853", "qikt": "0.7878"},
    ),
    "cpack": DataSet("C-Pack-IPAs, all students, mean of the labs", (ALL,), {}, is_course=True),
    "assist2015": DataSet(
        "pyKT's split of ASSISTments 2015",
        (LATER, PYKT),
        {"dkt": "0.7271", "dkt-plus": "0.7285", "dkvmn": "0.7227", "sakt": "0.7114"}
        | {"simplekt": "0.7248", "akt": "0.7281"},
    ),
    "gervet": DataSet(
        "Gervet et al.'s split of ASSISTments 2009",
        (LATER, ALL),
        {"irt": "0.69", "pfa": "0.72", "best-lr": "0.77", "dkt": "0.75", "sakt": "0.75"},
    ),
}
