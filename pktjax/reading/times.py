"""Reads the `time` column, as text or as time since 1970, into UTC."""

import re
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser  # type: ignore[import-untyped, unused-ignore]

from pktjax.reading.numbers import as_floats, parse_numbers, value_text
from pktjax.reading.options import Options
from pktjax.reading.table import TIME_ZONE, FaultyRows, Table, column_option
from pktjax.reading.unmapped import columns_of_times

_UNREADABLE = "is not a readable time. Write it like 2026-02-24 09:00:00, or as seconds since 1970."
_PARTS = (
    r"(?i)^(?P<before>.*?)(?:(?:^|[\s,_]+|T)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?:(?P<half>[ap])\.?m\b\.?)?"
    r"\s*(?P<zone>(?:[a-z][a-z_/]*)?\s*(?:[+-]\d[\d:]*)?)(?:\s*\(.*\))?(?P<after>[\s,].*|))?$"
)
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:T?([0-2]\d)([0-5]\d)([0-5]\d))"
_DOTTED_DATE = "[0-9]+[.][0-9]{1,2}[.][0-9.]+"  # 24.02.2026
_DIGITS_OF_A_DATE = f"{_DOTTED_DATE}|(?:19|20)[0-9]{{2}}[01][0-9][0-3][0-9](?:[0-9]{{6}})?"
_SMALL = 1e8  # seconds since 1970 passed this in 1973
# Seconds pass 1e11 in the year 5138, and milliseconds did in 1973; so on for finer units.
EPOCH_UNITS = (1e11, 1e14, 1e17)
_OR_A_COUNT = "If the column counts from some start, give --time-unit s or --time-unit ms."
_SPREADSHEET_DAYS = (25_569, 73_051)  # 1970 and 2100
_YEARS_1000_TO_9000 = (-354_285, 2_567_655)  # days since 1970
_OFFSET = re.compile(r"(?:UTC|GMT|Z)?\s*(?:([+-]?)(\d\d??):?([0-5]\d)?)?", re.IGNORECASE)

_LONGEST_DATE = 100  # characters
_DATE_WORDS = parser.parserinfo()
_DATE_FORMATS = {
    True: ["%d %m %Y", "%d %m %y"],
    False: ["%m %d %Y", "%m %d %y"],
    None: ["%y %m %d"],
}


def parse_times(table: Table, options: Options) -> pd.Series:
    """The `time` column in UTC. A layout's zones serve the times that state no offset."""
    try:
        times = _parse(table, options, table.cells.get(TIME_ZONE))
        _refuse_placeholders(table, times.dt.tz_localize(None))
    except FaultyRows as error:
        if others := columns_of_times(table):
            advice = f"To sort by it, give {column_option('time', others[0])}."
            error.args = (f"{error} {others[0]!r} holds dates. {advice}",)
        raise
    return times


def _refuse_placeholders(table: Table, times: pd.Series) -> None:
    """Databases write 0, 1900-01-01 or 9999-12-31 for no time. Sorted, it would be out of place."""
    days = pd.Series(times.to_numpy().astype("datetime64[D]").astype("int64"), times.index)
    is_early = days <= 0
    # A clock that counts up from 0 leaves no gap of twenty years.
    is_placeholder = is_early & (days[~is_early].min() > 20 * 365)
    cause = "stands for a missing time, so the attempt cannot be put in order."
    table.refuse(is_placeholder | ~days.between(*_YEARS_1000_TO_9000), "time", cause)


def _parse(table: Table, options: Options, zones: pd.Series | None) -> pd.Series:
    cells = table.cells["time"]
    if cells.dtype.kind == "M" and cells.notna().all():
        return _from_datetimes(table, cells, zones)
    text = value_text(table, "time")
    table.refuse(text.eq(""), "time", "gives no time, so the attempt cannot be put in order.")
    _refuse_half_converted(table, text)
    if (unit := options.time_unit or table.time_unit) and _are_numbers(text):
        return _from_count(table, text, unit)
    # Most logs are plain ISO 8601, with or without offsets, which needs none of the work below.
    for zone in (None, "UTC"):
        if (times := _from_iso(text, zone)) is not None:
            return _from_datetimes(table, times, zones)
    if _are_numbers(text) and not text.str.fullmatch(_DIGITS_OF_A_DATE).all():
        return _from_epoch(table, text)
    local, stated = _from_text(table, text, options.day_first)
    return _to_utc(table, local, stated if zones is None else stated.mask(stated.eq(""), zones))


def _from_datetimes(table: Table, times: pd.Series, zones: pd.Series | None) -> pd.Series:
    if zones is None or times.dt.tz is not None:
        return pd.to_datetime(times, utc=True)
    return _to_utc(table, times, zones)


def _from_iso(text: pd.Series, zone: str | None) -> pd.Series | None:
    cells, kind = pa.array(text), pa.timestamp("us", zone)
    try:
        cells[:1].cast(kind)  # failing on a whole column is slow
        return cells.cast(kind).to_pandas().set_axis(text.index)
    except pa.ArrowInvalid:
        return None


def _refuse_half_converted(table: Table, text: pd.Series) -> None:
    """A spreadsheet that expects months first takes 01/02 for January, and leaves 13/02 as text."""
    cells = table.cells["time"]
    days = [cell for cell in cells if isinstance(cell, date)] if cells.dtype == object else []
    if all(day.day <= 12 for day in days) and any(day.day != day.month for day in days):
        table.refuse(
            text.str.match("[0-9]{1,2}[./-][0-9]{1,2}[./-]"),
            "time",
            "is text among cells that are dates, whose days and months a spreadsheet may have "
            "swapped. Use the file that it was made from, or write the dates like 2026-02-24.",
        )


def _are_numbers(text: pd.Series) -> bool:
    is_number = text.str.fullmatch(r"[+-]?[0-9][0-9., ]*(?:[eE][+]?[0-9]+)?")
    return bool(is_number.mean() > 0.5 and not text.str.fullmatch(_DOTTED_DATE).all())


def _read_counts(table: Table, text: pd.Series) -> pd.Series:
    count = parse_numbers(table, "time", text)
    table.refuse(~(count.abs() < 9e18), "time", "is not a number, as the column's other times are.")
    return count


def _from_count(table: Table, text: pd.Series, unit: str) -> pd.Series:
    count, step = _read_counts(table, text), ("s", "ms").index(unit)
    table.refuse(count.abs() >= 2e11 * 1000**step, "time", f"is too large for --time-unit {unit}.")
    return _since_1970(count, step)


def _from_epoch(table: Table, text: pd.Series) -> pd.Series:
    count = _read_counts(table, text)
    if _are_day_numbers(table, count):
        table.notes.append("The times are read as a spreadsheet's day numbers.")
        return _since_1970(((count - _SPREADSHEET_DAYS[0]) * 86_400).round(3), 0)
    if count.min() == count.max() < _SMALL:  # orders nothing, and the check says so
        return _since_1970(count.clip(lower=0), 0)
    # Among real times, 0 and below are placeholders, which have their own message.
    if (count.between(0, _SMALL, inclusive="neither") | (count.max() < _SMALL)).any():
        table.refuse(
            count < _SMALL,
            "time",
            f"is too small for a date, and may be a duration. {_OR_A_COUNT} If it only numbers "
            f"the attempts, give {column_option('order', table.label('time'))}.",
        )
    steps = pd.Series(np.searchsorted(EPOCH_UNITS, count.abs()), index=count.index)
    step = int(steps.mode().iloc[0])
    unit = ("seconds", "milliseconds", "microseconds", "nanoseconds")[step]
    cause = f"is not in {unit} since 1970, as the other times are. {_OR_A_COUNT}"
    table.refuse(steps.ne(step), "time", cause)
    return _since_1970(count, step)


def _since_1970(count: pd.Series, step: int) -> pd.Series:
    """`step` is 0 for seconds, 1 for milliseconds, and so on."""
    ticks = (count * 1000 ** max(2 - step, 0)).round().astype("int64")
    return ticks.astype("datetime64[ns]" if step == 3 else "datetime64[us]").dt.tz_localize("UTC")


def _are_day_numbers(table: Table, count: pd.Series) -> bool:
    """Durations in milliseconds are as large, but are whole, and spread over decades as days."""
    return bool(
        count.between(*_SPREADSHEET_DAYS).all()
        and count.max() - count.min() < 10 * 365
        and not (count.mod(1).eq(0).all() and columns_of_times(table))
    )


def _from_text(
    table: Table, text: pd.Series, day_first: bool | None
) -> tuple[pd.Series, pd.Series]:
    """The local times, and the zone that each one states."""
    spelled = pc.replace_substring_regex(pa.array(text), _COMPACT, r"\1-\2-\3 \4:\5:\6")
    spelled = pc.replace_substring_regex(spelled, r"[\s\p{Zs}]+", " ")
    parts = pa.table({"": pc.extract_regex(spelled, _PARTS)}).flatten().to_pandas()
    parts = parts.rename(columns=lambda name: name[1:]).set_axis(text.index).fillna("")
    hour, minute, second = (as_floats("0" + parts[name]) for name in ("hour", "minute", "second"))
    half = parts["half"].str.lower()
    table.refuse((hour > 23) | (minute > 59) | (second >= 61), "time", _UNREADABLE)
    hour = hour.mask(half.eq("a") & hour.eq(12), 0).mask(half.eq("p") & (hour < 12), hour + 12)
    days = _parse_dates(table, (parts["before"] + parts["after"]).str.strip(), day_first)
    table.refuse(days.isna(), "time", _UNREADABLE)
    clock = ((hour * 3600 + minute * 60 + second) * 1e6).round().astype("int64")
    return days + clock.astype("timedelta64[us]"), parts["zone"].str.strip()


def _to_utc(table: Table, local: pd.Series, zones: pd.Series) -> pd.Series:
    if zones.ne("").any():
        _refuse_placeholders(table, local)  # a zone's rules do not reach that far
        cause = "has no time zone while other times have one, so their order is unknown."
        table.refuse(zones.eq(""), "time", cause)
    pieces = []
    for name, times in local.groupby(zones):
        if (zone := find_zone(str(name))) is None:
            cause = f"is in the unknown time zone {name!r}. Write an offset, such as -0500."
            table.refuse(zones.eq(str(name)), "time", cause)
        zoned = times.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
        table.refuse(zoned.isna(), "time", f"falls in a clock change in {name}. Write its offset.")
        pieces.append(zoned.dt.tz_convert("UTC"))
    return pd.concat(pieces).sort_index()


def find_zone(name: str) -> tzinfo | None:
    """Reads "", "UTC", "0", "-0500", "GMT+1" or "Europe/Lisbon"."""
    try:
        if offset := _OFFSET.fullmatch(name):
            sign, hours, minutes = offset.groups("0")
            span = timedelta(hours=int(hours), minutes=int(minutes))
            return timezone(-span if sign == "-" else span)
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def _parse_dates(table: Table, text: pd.Series, day_first: bool | None) -> pd.Series:
    """Midnight of each date, or NaT. The whole column decides if days or months come first."""
    codes, distinct = pd.factorize(text)  # a log has few distinct days

    def read(first: bool | None) -> pd.Series:
        days = pd.Series([_parse_date(day, first) for day in distinct], dtype="datetime64[us]")
        return days.take(codes).set_axis(text.index)

    readings = {first: read(first) for first in _DATE_FORMATS}
    is_date = pd.concat(readings.values(), axis=1).notna().any(axis=1)
    best = max(readings.values(), key=pd.Series.count) if day_first is None else readings[day_first]
    table.refuse(
        is_date & best.isna(),
        "time",
        "has its day and month the other way round from the column's other dates."
        if day_first is None
        else f"is not a date when read with {'--day-first' if day_first else '--month-first'}.",
    )
    for other in readings.values():
        if day_first is None and other.count() == best.count():
            cause = "can be read as more than one date. Give --day-first or --month-first."
            table.refuse(is_date & (other != best), "time", cause)
    return best


def _parse_date(text: str, day_first: bool | None) -> datetime | None:
    """`day_first=None` reads a two-digit year first."""
    if len(text) > _LONGEST_DATE:
        return None
    if any(map(_DATE_WORDS.month, re.findall("[A-Za-z]+", text))):
        return _parse_with_month_name(text)
    parts = re.findall(r"[^\s./,()-]+", text)
    numbers = " ".join(
        p for p in parts if _DATE_WORDS.weekday(p) is None and not _DATE_WORDS.jump(p)
    )
    for spelling in [
        "%Y %m %d",
        *(["%Y%m%d"] if len(text) == 8 else []),
        *_DATE_FORMATS[day_first],
    ]:
        try:
            return datetime.strptime(numbers, spelling)
        except ValueError:
            continue
    return None


def _parse_with_month_name(text: str) -> datetime | None:
    try:
        # dateutil fills in what is missing, which shows as a difference between two defaults.
        one, other = (
            parser.parse(text, default=default, ignoretz=True)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
    except (ValueError, OverflowError):
        return None
    # A clock time here was not recognised as one, and its zone would be lost.
    return one if one == other and one.time() == time() else None
