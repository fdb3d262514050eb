"""ProgSnap2: a main table of events, with metadata and code states beside it."""

import re
from datetime import UTC

import pandas as pd

from pktjax.errors import InputError
from pktjax.reading.layouts.progsnap2.code_states import mentioned_language, read_code_states
from pktjax.reading.layouts.progsnap2.events import keep_scored_events
from pktjax.reading.numbers import is_true, parse_numbers, value_text, without_zero_decimals
from pktjax.reading.source import Source
from pktjax.reading.table import ORDER_SCOPE, TIME_ZONE, Table, map_distinct, on_distinct, plain
from pktjax.reading.times import find_zone

NAME = "ProgSnap2"
HEADER: tuple[str, ...] = ("EventType", "EventID", "SubjectID", "ToolInstances", "CodeStateID")

# Of each column's ProgSnap2 names, the first that has any values is used.
_COLUMNS = {
    "student": ["SubjectID"],
    "assignment": ["AssignmentID"],
    "problem": ["ProblemID"],
    "correct": ["Correct"],
    "score": ["Score"],
    "time": ["ServerTimestamp", "ClientTimestamp"],
    "order": ["Order"],
    "event_id": ["EventID"],
    "code": ["Code"],  # a main table that was joined with its code states
}
_MAIN_TABLE = re.compile(r"(?:^|/)MainTable\.csv(?:\.\w+)?$", re.IGNORECASE)


def has_main_table(source: Source) -> bool:
    return any(map(_MAIN_TABLE.search, [*source.tree, source.file or ""]))


def recognises(source: Source) -> bool:
    if has_main_table(source):
        return True
    find = source.header.find
    return bool(find("EventType") and find("SubjectID") and not find("student"))


def read(source: Source) -> Table:
    folder, table = _open_main_table(source)
    column_map = source.options.columns
    table.require(
        "EventType", column_map.get("student", "SubjectID"), advice="ProgSnap2 requires it."
    )
    metadata = _read_metadata(source, folder)
    table.simulated = is_true(metadata.get("xsimulated", ""))
    # CodeWorkout has assignment 439 in one term and 439.0 in another.
    for label in filter(None, map(table.find, ["AssignmentID", "ProblemID"])):
        table.cells[label] = on_distinct(table.text(label), without_zero_decimals)
    all_states = table.text("CodeStateID")

    added = keep_scored_events(table, column_map)
    columns = {
        column: name
        for column, names in _COLUMNS.items()
        for name in reversed(names)
        if table.text(name).ne("").any()
    }
    columns = {"student": "SubjectID", **columns, **column_map}
    language = pd.Series("", index=table.cells.index, dtype="str")
    if "code" not in columns and (code := read_code_states(source, folder, table, all_states)):
        added["code"], language = code
    if (language := _fill_language(language, table, metadata)).ne("").any():
        added["language"] = language
    if "time" in columns:
        added[TIME_ZONE] = _time_zones(table, columns["time"])
    if "order" in columns and "order" not in column_map:
        if (scope := _order_scope(table, metadata)) is None:
            if "time" not in columns and source.options.order == "time":
                _require_file_order(table, columns)
            del columns["order"]
        else:
            added[ORDER_SCOPE] = scope

    table.select(columns, extras=False)
    table.cells = table.cells.assign(**{k: v for k, v in added.items() if k not in column_map})
    _name_tasks(table)
    return table


def _open_main_table(source: Source) -> tuple[str, Table]:
    """The main table's folder within the source, and the table."""
    names = list(filter(_MAIN_TABLE.search, source.tree))
    if not names:
        return "", source.table
    depth = min(name.count("/") for name in names)
    outermost = [name for name in names if name.count("/") == depth]
    if len(outermost) > 1 or (len(names) > 1 and depth > 0):
        raise InputError(
            f"{source.name}: holds {len(names)} ProgSnap2 data sets ({', '.join(names[:5])}). "
            "Give the path of one, after unpacking it if it is in a zip."
        )
    name = outermost[0]
    return name[: name.rfind("/") + 1], source.read_table(name, source.known_columns)


def _read_metadata(source: Source, folder: str) -> dict[str, str]:
    """The data set's properties, by their `plain` names."""
    above_data = re.sub(r"(?i)(^|/)data/$", r"\1", folder)
    name = source.find(f"{place}DatasetMetadata.csv" for place in (folder, above_data))
    if name is None:
        return {}
    table = source.read_table(name, ["Property", "Value"])
    table.require("Property", "Value")
    return dict(zip(map(plain, table.text("Property")), table.text("Value"), strict=True))


def _fill_language(language: pd.Series, table: Table, metadata: dict[str, str]) -> pd.Series:
    """File extensions come first, then the event's tools, then the data set's metadata."""
    stated = " ".join(value for name, value in metadata.items() if "language" in name)
    tools = map_distinct(table.text("ToolInstances"), mentioned_language)
    language = language.mask(language.eq(""), tools)
    return language.mask(language.eq(""), mentioned_language(stated))


def _time_zones(table: Table, time_column: str) -> pd.Series:
    zones = table.text(plain(time_column).removesuffix("timestamp") + "timezone")
    # A server that says UTC whenever it says anything is in UTC throughout.
    stated = {find_zone(zone) for zone in zones.unique() if zone}
    return zones.replace("", "UTC") if stated == {UTC} else zones


def _order_scope(table: Table, metadata: dict[str, str]) -> pd.Series | None:
    """Equal numbers for rows whose Order can be compared, or None if Order means nothing."""
    scope = metadata.get("eventorderscope", "").lower()
    names = re.findall(r"[^;,\s]+", metadata.get("eventorderscopecolumns", ""))
    if scope == "global":
        return pd.Series(0, index=table.cells.index)
    if scope == "restricted" and names and all(map(table.find, names)):
        return table.cells.groupby([table.text(name) for name in names], sort=False).ngroup()
    table.notes.append(
        "Order is not used, because DatasetMetadata.csv gives it no usable EventOrderScope. "
        "If it counts up through each student's events, give --column order=Order."
    )
    return None


def _require_file_order(table: Table, columns: dict[str, str]) -> None:
    """With no time and no scope the file's order is used, so Order must not contradict it."""
    label = table.find("Order") or ""
    order = parse_numbers(table, label, value_text(table, label))
    table.refuse(
        order < order.groupby(table.text(columns["student"])).cummax(),
        label,
        "follows a higher Order, and no time or EventOrderScope says which came first. "
        "Give --column order=Order or --file-order.",
    )


def _name_tasks(table: Table) -> None:
    """Both AssignmentID and ProblemID are optional."""
    table.set_aside(table.text("student").eq(""), "no student")
    if "problem" in table.cells or "skill" in table.cells:
        table.set_aside(table.text("problem").eq("") & table.text("skill").eq(""), "no problem")
    elif "assignment" in table.cells:
        table.notes.append("There is no ProblemID, so each assignment counts as one problem.")
        table.cells["problem"] = table.cells.pop("assignment")
        table.set_aside(table.text("problem").eq(""), "no problem")
    else:
        table.notes.append("There is no ProblemID or AssignmentID, so there is a single problem.")
        table.cells["problem"] = "all"
