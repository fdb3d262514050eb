"""Hypothesis strategies for tables of attempts. They need the `testing` extra."""

import numpy as np
import pandas as pd

from pktjax.probing.attempt_pool import invent
from pktjax.probing.checks import CHECKS, Case, check_names
from pktjax.probing.edits import TURNS, Editor

try:
    from hypothesis import assume
    from hypothesis import strategies as st
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'The strategies need Hypothesis. In your clone of pktjax, run: pip install ".[testing]"'
    ) from error

_POOL = invent(np.random.default_rng(0))


def tables(longest: int = 12) -> st.SearchStrategy[pd.DataFrame]:
    """Tables as `audit` makes them: its catalogue, then 1 to 4 histories, ties included."""
    return _labelled_tables(longest).map(lambda table: table.reset_index(drop=True))


@st.composite
def cases(draw: st.DrawFn, *checks: str, longest: int = 12) -> Case:
    """A table and a change that predictions must ignore, from the named checks or from any."""
    check_names(checks, CHECKS)
    name = draw(st.sampled_from(checks or list(CHECKS)))
    check, table = CHECKS[name], draw(_labelled_tables(longest))
    editor = Editor(table, _POOL, np.random.default_rng(draw(st.integers(0, 2**16))))
    probe = check.probe(editor, draw(st.integers(0, TURNS - 1)))
    assume(probe.is_usable)
    return Case(name, probe, _POOL)


@st.composite
def _labelled_tables(draw: st.DrawFn, longest: int) -> pd.DataFrame:
    attempts = st.tuples(st.integers(0, len(_POOL.attempts) - 1), st.booleans())
    histories = draw(
        st.lists(st.lists(attempts, min_size=1, max_size=longest), min_size=1, max_size=4)
    )
    picks, tied = np.concatenate(histories).T
    return _POOL.deal(np.array([*map(len, histories)]), picks, tied.astype(bool))
