"""The page of a class: who is stuck, the hardest skills, and a map of students by skills."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pktjax.bkt import BKTParams
from pktjax.estimators.bkt.standing import STUCK_AFTER
from pktjax.evaluation.verdict import Verdict
from pktjax.report.charts import Axis, Bars
from pktjax.report.page import HeatMap, Points, Section, Table, render
from pktjax.report.wording import figure, label, span, with_span

if TYPE_CHECKING:
    from pktjax.estimators.mastery import Mastery

NAMES_STUDENTS = "This page names students. Share it only with those who may see their marks."
_SHOWN, _MOST_ROWS = 12, 1000  # of a table: at first, and in all
_MOST_SKILLS, _MOST_STUDENTS, _STUDENTS_AT_ONCE = 50, 5000, 50  # of the map
_MOST_LISTED = 10  # of one student's skills
_MOST_TIPS = 20_000
_BANDS = 20
_MASTERED = 0.95
_FEWEST_STUDENTS = 5  # to call a skill hard
_METHOD = (
    "Mastery is the probability that a student knows a skill after their last attempt at it, by "
    "Bayesian knowledge tracing (BKT). It is a model's reading of right and wrong answers, and no "
    "mark. Use it to decide whom to ask.",
    "An interval says how far a figure would move had the model been fitted to other students. It "
    "takes BKT to be the right model.",
)
_ROUGH = "A * marks a skill whose training answers do not settle the model: its figures are rough."
_FORGETS = (
    "In this model a student can lose a skill, as when a program that passed is changed and fails. "
    "So mastery here runs only from {:.0%} to {:.0%}, even after a run of right answers. Compare "
    "students and skills with one another, and not with 100%."
)


def page_of(result: "Mastery") -> bytes:
    skills, pairs = result.skills, result.table
    keys = ["assignment", "skill"]
    names = skills["skill"].mask(skills["skill"].str.isdecimal(), "skill " + skills["skill"])
    names = names.mask(names.duplicated(keep=False), skills["assignment"] + ": " + names)
    skills = skills.assign(name=names + np.where(skills["identified"], "", "*"))
    column = pd.MultiIndex.from_frame(skills[keys]).get_indexer(
        pd.MultiIndex.from_frame(pairs[keys])
    )
    pairs = pairs.assign(column=column, name=skills["name"].array[column])
    is_rare = skills["students"] < min(_FEWEST_STUDENTS, skills["students"].max())
    ranked = pd.concat([skills[~is_rare], skills[is_rare]])

    method = [*_METHOD, *[_ROUGH] * (not skills["identified"].all())]
    findings = _findings(pairs, skills[~is_rare], len(skills))
    if skills["forget"].any() and pairs["mastery"].max() < _MASTERED:
        findings.append(_FORGETS.format(pairs["mastery"].min(), pairs["mastery"].max()))

    sections = [
        Section("Who is stuck", _stuck(pairs[pairs["stuck"]])),
        Section("The hardest skills", _hardest(ranked, bool(is_rare.any()))),
        Section("Students by skills", _maps(pairs, ranked)),
        Section("How to read this page", [Points(method)]),
        Section("The model's parameters", [_parameters(ranked[:_MOST_ROWS])], folded=True),
    ]
    summary = Verdict([NAMES_STUDENTS], findings)
    return render("The class as it stands", summary, sections, result.run, heading="In short")


def _findings(pairs: pd.DataFrame, hardest: pd.DataFrame, skills: int) -> list[str]:
    students, stuck = pairs["student"].nunique(), pairs["student"][pairs["stuck"]].nunique()
    lowest = (f"{label(x['name'])} ({x['mastery']:.0%})" for _, x in hardest[:3].iterrows())
    return [
        f"Students: {students:,}. Skills that they tried: {skills:,}.",
        f"Stuck on at least one skill: {stuck:,} of the students ({stuck / students:.0%}).",
        f"The lowest mean mastery is on {', '.join(lowest)}.",
    ]


def _stuck(pairs: pd.DataFrame) -> list[Any]:
    rule = f"the last {STUCK_AFTER} or more answers on a skill are wrong, and mastery is below 50%"
    if pairs.empty:
        return [f"Nobody. Stuck means that {rule}."]
    worst = pairs.sort_values("wrong_in_a_row", ascending=False, kind="stable")
    counts = worst.groupby("student", sort=False).size().sort_values(ascending=False, kind="stable")
    worst = (
        worst[worst["student"].isin(counts.index[:_MOST_ROWS])]
        .groupby("student")
        .head(_MOST_LISTED)
    )
    each = worst["name"].map(label) + " (" + worst["wrong_in_a_row"].astype("str") + " wrong)"
    listed = each.groupby(worst["student"]).agg(", ".join).reindex(counts.index)
    cells = {
        "Student": counts.index,
        "Stuck on": listed + np.where(counts > _MOST_LISTED, ", …", ""),
        "Skills": counts,
    }
    table = Table(pd.DataFrame(cells), f"Stuck means that {rule}.", names=2)
    return _folded_after_some(table, "students")


def _hardest(skills: pd.DataFrame, any_rare: bool) -> list[Any]:
    cells = {
        "Skill": skills["name"],
        "Mean mastery": figure(skills["mastery"], ".0%"),
        "95% interval": span(skills, "mastery_low", "mastery_high", ".0%"),
        "Students": figure(skills["students"], ","),
        "Right at first try": figure(skills["right_at_first"], ".0%"),
        "Ever right": figure(skills["ever_right"], ".0%"),
        "Stuck": figure(skills["stuck"], ","),
    }
    ends = skills[["mastery", "mastery_low", "mastery_high"]].to_numpy()
    bars = Bars(Axis("", 0, 100, range(0, 101, 25)), [(x, y, z, "#0072B2") for x, y, z in ends])
    caption = "Each figure is over the students who tried the skill."
    caption += f" Skills that fewer than {_FEWEST_STUDENTS} tried come last." * any_rare
    table = Table(pd.DataFrame(cells), caption, bars=bars, bars_after=3)
    return _folded_after_some(table, "skills")


def _folded_after_some(table: Table, what: str) -> list[Any]:
    def part(rows: slice, caption: str) -> Table:
        bars = table.bars and table.bars._replace(rows=table.bars.rows[rows])
        return table._replace(cells=table.cells.iloc[rows], caption=caption, bars=bars)

    if (count := len(table.cells)) <= 1.5 * _SHOWN:
        return [table]
    cut = f"Only the first {_MOST_ROWS:,} are here. The CSV files have all." * (count > _MOST_ROWS)
    rest = [part(slice(_SHOWN, _MOST_ROWS), cut)]
    return [
        part(slice(_SHOWN), table.caption),
        Section(f"More {what}: {count - _SHOWN:,}", rest, True),
    ]


def _maps(pairs: pd.DataFrame, skills: pd.DataFrame) -> list[Any]:
    """A large class gets a row for each band of students, and then its names in folded parts."""
    # An untried skill counts as the class's mean, so that one attempt puts nobody at either end.
    ahead = pairs["mastery"] - pairs.groupby("column")["mastery"].transform("mean")
    ranking = ahead.groupby(pairs["student"]).sum().sort_values(kind="stable").index
    columns = skills["name"][:_MOST_SKILLS]
    pairs = pairs.assign(rank=ranking.get_indexer(pd.Index(pairs["student"])))
    pairs = pairs[pairs["column"].isin(columns.index)]
    text = "Mastery in percent. The hardest skills come first, as do the students furthest behind."
    if len(columns) < len(skills):
        text += f" Only the {len(columns)} hardest skills are shown."
    hint = " Point at a student's cell for its interval." * (len(pairs) <= _MOST_TIPS)
    if hint:
        tips = span(pairs, "mastery_low", "mastery_high", ".0%") + "; attempts: "
        pairs = pairs.assign(tip=tips + pairs["attempts"].astype("str"))

    def of_students(first: int, count: int = _STUDENTS_AT_ONCE) -> HeatMap:
        names = ranking[first : first + count]
        own = pairs[pairs["rank"].between(first, first + len(names) - 1)]
        return _heat_map(own.assign(row=own["rank"] - first), names, columns)

    if len(ranking) <= 2 * _STUDENTS_AT_ONCE:
        return [text + hint, of_students(0, len(ranking))]
    bands = pairs.assign(row=pairs["rank"] * _BANDS // len(ranking))
    means = bands.groupby(["row", "column"], as_index=False)["mastery"].mean()
    ends = -(-np.arange(_BANDS + 1) * len(ranking) // _BANDS)
    names = pd.Index([f"Ranks {x + 1:,} to {y:,}" for x, y in pairwise(ends)])
    parts: list[Any] = [f"Open a part to see its students.{hint}"]
    for first in range(0, min(len(ranking), _MOST_STUDENTS), _STUDENTS_AT_ONCE):
        title = f"Ranks {first + 1:,} to {min(first + _STUDENTS_AT_ONCE, len(ranking)):,}"
        parts.append(Section(title, [of_students(first)], folded=True))
    if len(ranking) > _MOST_STUDENTS:
        parts.append(f"Only the lowest {_MOST_STUDENTS:,} are here. The CSV file has all.")
    return [
        f"{text} Each row here is the mean of a twentieth of the class.",
        _heat_map(means.assign(stuck=False), names, columns),
        Section("Every student by name, from the lowest", parts, folded=len(parts) > 6),
    ]


def _heat_map(cells: pd.DataFrame, rows: pd.Index, columns: pd.Series) -> HeatMap:
    """`cells` has `row`, `column`, `mastery`, `stuck`, and perhaps `tip`."""
    grid: list[list[Any]] = [[None] * len(columns) for _ in rows]
    place = columns.index.get_indexer(pd.Index(cells["column"])).tolist()
    percent = (cells["mastery"] * 100).round().astype(int).tolist()
    shown = zip(percent, cells["stuck"], cells.get("tip", [""] * len(cells)), strict=True)
    for row, column, cell in zip(cells["row"], place, shown, strict=True):
        grid[row][column] = cell
    return HeatMap(columns.tolist(), list(zip(rows, grid, strict=True)))


def _parameters(skills: pd.DataFrame) -> Table:
    used = (x for x in BKTParams._fields if skills[f"{x}_high"].any())
    cells = {"Skill": skills["name"]} | {x.title(): with_span(skills, x, ".2f") for x in used}
    caption = (
        "Prior: known at first. Learn and forget: after an answer. Guess: right, though not known. "
        "Slip: wrong, though known. In brackets, 95% intervals."
    )
    return Table(pd.DataFrame(cells), caption)
