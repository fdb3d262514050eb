"""The benchmark files of Gervet et al. (2020), and the Q-matrix that lies beside them."""

import io
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from pktjax.errors import refusing
from pktjax.reading.archives import open_zip
from pktjax.reading.layouts.own import name_columns
from pktjax.reading.merging import SKILL_SEPARATOR, join_by
from pktjax.reading.numbers import parse_numbers
from pktjax.reading.source import Source
from pktjax.reading.table import Table, plain

NAME = "Gervet et al."
HEADER: tuple[str, ...] = ("user_id", "item_id", "timestamp", "correct", "skill_id")
_Q_MATRIX = "q_mat.npz"


def recognises(source: Source) -> bool:
    labels = set(map(plain, source.header.cells)) - {"", plain("Unnamed: 0")}
    names = set(map(plain, HEADER))
    if not names <= labels or labels & {"student", "problem", "skill", "time"}:
        return False
    return labels == names or _is_named(source.header) or bool(source.beside(_Q_MATRIX))


def _is_named(table: Table) -> bool:
    return PurePath(table.name).name.lower().startswith("preprocessed_data")


def read(source: Source) -> Table:
    column_map = source.options.columns
    table = name_columns(source.table, column_map)
    # Anyone may use these five names. Gervet's clock starts at 0, where there is one.
    times = table.text("time").drop_duplicates()
    is_count = "time" not in column_map and times.str.fullmatch(r"[0-9]{1,8}(?:\.0)?").all()
    if is_count and (_is_named(table) or times.isin(["0", "0.0"]).any()):
        table.rows_in_order, table.time_unit = True, "s"
    if "skill" in column_map:
        return table
    if file := source.beside(_Q_MATRIX):
        table.cells["skill"], table.labels["skill"] = _skills(table, source, file), _Q_MATRIX
    elif table.rows_in_order:
        table.notes.append(
            f"There is no {_Q_MATRIX} beside the log, so each skill_id is one skill, though in "
            "Gervet's files it can name a combination."
        )
    return table


def _load(source: Source, file: str) -> Any:
    from scipy import sparse

    name, data, room = source.content(file)
    open_zip(name, "Q-matrix", io.BytesIO(data), room).close()
    # SciPy reads no pickle, and raises whatever a damaged array leads to.
    with refusing(name, "is not a sparse Q-matrix of 0 and 1", Exception):
        stored = sparse.load_npz(io.BytesIO(data))
        if hasattr(stored, "check_format"):
            stored.check_format()
        matrix = sparse.coo_array(stored)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if matrix.ndim != 2 or np.any(matrix.data != 1):
            raise ValueError("it holds other values")
    return matrix


def _skills(table: Table, source: Source, file: str) -> pd.Series:
    """Each row's skills: the columns of the matrix that are 1 for its item."""
    matrix = _load(source, file)
    advice = "To do without the matrix, give --column skill=skill_id."
    item = parse_numbers(table, "problem", table.text("problem"))
    is_row = item.between(0, matrix.shape[0] - 1) & item.mod(1).eq(0)
    table.refuse(~is_row, "problem", f"is no row of {_Q_MATRIX}. {advice}")
    of_item = join_by(pd.Series(matrix.row), pd.Series(matrix.col).astype("str"), SKILL_SEPARATOR)
    skills = of_item.reindex(item.astype("int64"), fill_value="").set_axis(item.index)
    # skill_id numbers the matrix's distinct rows. If it does not, the matrix is another log's.
    is_odd = skills.ne(skills.groupby(table.text("skill")).transform("first"))
    table.refuse(is_odd, "skill", f"stands for two different rows of {_Q_MATRIX}. {advice}")
    table.skill_tags = True
    return skills
