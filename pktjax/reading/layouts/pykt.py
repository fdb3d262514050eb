"""pyKT's train_valid.csv and test.csv (Liu et al., 2022): a row of lists for each student."""

from pathlib import PurePath

from pktjax.errors import InputError
from pktjax.reading.layouts.lines import one_row_per_answer, read_as_pykt
from pktjax.reading.layouts.own import name_columns
from pktjax.reading.log import TEST, TRAIN
from pktjax.reading.numbers import without_missing, without_zero_decimals
from pktjax.reading.outcomes import read_flags
from pktjax.reading.source import Source
from pktjax.reading.table import Table, plain

NAME = "pyKT"
_LISTS = {
    "problem": "questions",
    "skill": "concepts",
    "correct": "responses",
    "time": "timestamps",
    "is_repeat": "is_repeat",
}
HEADER: tuple[str, ...] = ("fold", "uid", *_LISTS.values())
_UNUSED = ("usetimes", "cidxs", "", "Unnamed: 0")  # how long each answer took, and row numbers


def recognises(source: Source) -> bool:
    find = source.header.find
    is_mapped = "student" in source.options.columns  # a row for each answer, with these names
    return bool(find("uid") and find("responses") and find("questions", "concepts")) and (
        not is_mapped or bool(find("fold"))
    )


def read(source: Source) -> Table:
    rows = source.table
    if rows.find("selectmasks") or "_sequences" in PurePath(rows.name).name.lower():
        raise InputError(
            f"{rows.name}: pyKT's _sequences files hold padded pieces of histories. "
            "Give train_valid.csv or test.csv, or their folder."
        )
    if rows.cells.empty:
        raise InputError(f"{rows.name}: no attempts, because there are no data rows.")
    lists = {column: without_missing(rows.text(name)) for column, name in _LISTS.items()}
    rows.refuse(lists["correct"].eq(""), rows.find("responses") or "", "lists no answers.")
    table, owner = one_row_per_answer(
        rows.name, rows.text("uid"), lists, lambda row, _: rows.locate(row)
    )
    table.notes, table.labels = rows.notes, dict(_LISTS)
    known = set(map(plain, (*HEADER, *_UNUSED)))
    if others := [str(label) for label in rows.cells if plain(label) not in known]:
        table.notes.append(f"These columns are not pyKT's, and are not read: {', '.join(others)}.")
    if "is_repeat" in table.cells:
        is_repeat = read_flags(table, "is_repeat", "is not 0 or 1.")
        is_wrong = is_repeat.isna() | (is_repeat.eq(1) & table.cells["order"].eq(0))
        table.refuse(is_wrong, "is_repeat", "marks neither a new question nor a further skill.")
        answer = is_repeat.eq(0).groupby(owner).cumsum() - 1
        table.cells = table.cells.drop(columns="is_repeat").assign(order=answer, event_id=answer)
    read_as_pykt(table, source.options)
    if label := rows.find("fold"):
        fold = without_zero_decimals(rows.text(label).str.replace(r"^-1(\.0)?$", TEST, regex=True))
        is_fold = fold.str.fullmatch(f"[0-9]+|{TEST}")
        rows.refuse(~is_fold, label, "is not a fold's number, or -1 for a test student.")
        is_one_fold = fold[fold.ne(TEST)].nunique() == 1
        fold = fold.mask(fold.ne(TEST), TRAIN) if is_one_fold else fold
        table.splits = fold.take(owner).reset_index(drop=True)
    return name_columns(table, source.options.columns)
