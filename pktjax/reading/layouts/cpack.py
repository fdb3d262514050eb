"""The C-Pack-IPAs tree (Orvalho, Janota and Manquinho, 2024): a folder per submission."""

import re

import pandas as pd

from pktjax.errors import InputError
from pktjax.reading.layouts.own import name_columns
from pktjax.reading.limits import check_submission
from pktjax.reading.source import Source
from pktjax.reading.table import Table, shorten

NAME = "C-Pack-IPAs"
HEADER: tuple[str, ...] = ()

_SUBMISSION = re.compile(
    r"(?P<stem>(?P<root>(?:.*/)?)(?P<lab>lab\d+)/(?P<exercise>ex\d+)/(?P<student>stu_\d+)/"
    r"sub_(?P<counter>\d{1,9})/(?P=exercise)-(?P=student)-sub_(?P=counter))\.(?:c|md)"
)
_FOLDER = re.compile(r"(?:^|/)(?:year-|lab|ex|stu_|sub_)\d+$")
_IN_A_LAB = re.compile(r"((?:.*?/)??)lab\d+/ex\d+/.*\.(?:c|md)", re.IGNORECASE)
_VERDICT = re.compile(r"(\+|-|!|@@) *ex\w+: *(\S.*)")
_COMPILE_ERROR = "- Compile Time Error"
_FRAME = re.compile(r"|```(?:diff)?|# *(?:student|submission):.*")
_TOTAL = re.compile(r"#(correct|incorrect)=(\d{1,9})")


def recognises(source: Source) -> bool:
    return any(map(_SUBMISSION.fullmatch, source.tree))


def read(source: Source) -> Table:
    if link := next(filter(_FOLDER.search, source.tree), None):
        raise InputError(f"{source.name}: {link} is a link. Put the folder itself in its place.")
    found = _find_submissions(source)
    names = set(source.tree)

    def text_of(name: str) -> str:
        assert source.files
        if name not in names:
            return ""
        check_submission(source.files.path(name), source.files.size(name))
        return source.decode_code(source.files.read_member(name))

    results = pd.DataFrame(
        _read_report(f"{source.name}/{name}", text_of(name)) for name in found["stem"] + ".md"
    )
    cells = found[["student", "order", "year"]].assign(
        assignment=found["lab"],
        problem=found["lab"] + "/" + found["exercise"],
        code=[text_of(f"{stem}.c") for stem in found["stem"]],
        language="c",
    )
    table = Table(source.name, cells.join(results), lambda row: str(found["stem"][row]))
    if missing := sum(f"{stem}.c" not in names for stem in found["stem"]):
        table.notes.append(f"{missing:,} submissions have no .c file and are kept with empty code.")
    return name_columns(table, source.options.columns)


def _find_submissions(source: Source) -> pd.DataFrame:
    """A row per submission, by student and then in the order of submitting."""
    matches = filter(None, map(_SUBMISSION.fullmatch, source.tree))
    found = pd.DataFrame([match.groupdict() for match in matches]).drop_duplicates()
    # The repository also sorts copies of the submissions into other folders.
    is_original = found["root"].str.contains("(?:^|/)all_submissions/")
    found = found[is_original] if is_original.any() else found
    roots = set(found["root"])
    for match in filter(None, map(_IN_A_LAB.fullmatch, source.tree)):
        is_wanted = match[1] in roots or "all_submissions/" in match[1]
        if is_wanted and not _SUBMISSION.fullmatch(match[0]):
            raise InputError(
                f"{source.name}: {match[0]} is not named as a submission is, such as "
                "lab02/ex01/stu_001/sub_001/ex01-stu_001-sub_001.c. Rename or remove it."
            )
    found["year"] = found["root"].str.extract(r"year-(\d{1,9})/$", expand=False).fillna("")
    found["order"] = found["counter"].astype("int64")
    found["when"] = ("0" + found["year"]).astype("int64")
    identity = ["student", "when", "order", "lab", "exercise"]
    found = found.sort_values(identity, ignore_index=True)
    if copies := found[found.duplicated(identity, keep=False)]["stem"].tolist():
        raise InputError(
            f"{source.name}: {copies[0]} and {copies[1]} are the same submission. "
            "Give the path of one all_submissions folder."
        )
    # Someone who repeats the course is one student, whose counter runs on. Should it start
    # again, it is moved up, so that a later year is never read as the past.
    years = found.groupby(["student", "when"])["order"].agg(["min", "max"])
    overlap = (years["max"].groupby("student").shift() + 1 - years["min"]).clip(lower=0)
    shift = overlap.fillna(0).groupby("student").cumsum().astype("int64").rename("shift")
    return found.assign(order=found["order"] + found.join(shift, on=["student", "when"])["shift"])


def _read_report(name: str, report: str) -> dict[str, object]:
    """The outcome in a submission's .md. Without any verdict there is none."""
    tests, totals, is_broken = [], {}, False
    for number, line in enumerate(map(str.strip, report.splitlines()), 1):
        verdict = _VERDICT.fullmatch(line)
        if verdict and (verdict[1] == "+") == (verdict[2] == "Accepted"):
            tests.append(verdict[2])
        elif total := _TOTAL.fullmatch(line):
            totals[total[1]] = int(total[2])
        elif line == _COMPILE_ERROR:
            is_broken = True
        elif not _FRAME.fullmatch(line):
            raise InputError(f"{name}, line {number}: {shorten(line)} is not a test's verdict.")
    passed = tests.count("Accepted")
    counted = {"correct": passed, "incorrect": len(tests) - passed}
    if report.count("```") % 2 or not totals.items() <= counted.items():
        raise InputError(f"{name}: is cut short, or its verdicts do not add up to its totals.")
    has_outcome = bool(tests) or is_broken
    return {
        "correct": (passed == len(tests) and not is_broken) if has_outcome else None,
        "score": round(passed / max(len(tests), 1), 4) if has_outcome else None,
        "tests": ";".join(tests),
        "compile_error": str(int(is_broken)),
    }
