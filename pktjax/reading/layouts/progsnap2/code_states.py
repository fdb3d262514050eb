"""Finds each attempt's code, stored as a table, as directories or in Git, and its language."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path, PurePosixPath
from stat import S_ISREG
from tempfile import TemporaryDirectory

import pandas as pd

from pktjax.errors import InputError, refusing
from pktjax.reading import limits
from pktjax.reading.archives import Folder
from pktjax.reading.merging import join_by
from pktjax.reading.source import Source
from pktjax.reading.table import Table, as_text

_TABLES = (
    "CodeStates/CodeStates.csv",
    "LinkTables/CodeStates.csv",
    "CodeStates.csv",
    "CodeState.csv",
)
_GIT_OBJECT = re.compile(r"/objects/([0-9a-f]{2}/[0-9a-f]{38}|pack/pack-[0-9a-f]+\.(?:pack|idx))$")

Snapshots = Iterator[tuple[str, dict[str, bytes]]]  # each code state's id, and its files by name

_EXTENSIONS = {
    ".java": "java",
    ".py": "python",
    ".c": "c",
    **dict.fromkeys([".cpp", ".cc", ".cxx", ".hpp"], "cpp"),
    ".h": "",  # source code, but of C or of C++
}
_MENTION = re.compile(r"(?<![\w-])(java|python|c\+\+|cpp|c)(?![a-z#+_-])")


def read_code_states(
    source: Source, folder: str, table: Table, all_ids: pd.Series
) -> tuple[pd.Series, pd.Series] | None:
    """Each row's code and the language of its files, or None if the data set has no code."""
    ids = table.text("CodeStateID")
    places = (folder, f"{folder}Data/")
    if name := source.find(place + name for place in places for name in _TABLES):
        states = _from_table(source.read_table(name, ["CodeStateID", "ID", "Code"]))
    elif source.files and (name := source.find(f"{place}CodeStates" for place in places)):
        names, wanted = source.files.under(f"{name}/"), set(ids.unique())
        if f"{name}/HEAD" in names or any(map(_GIT_OBJECT.search, names)):
            snapshots = _from_git(source.files, name, names, wanted)
        else:
            snapshots = _from_directories(source.files, name, names, wanted, set(all_ids.unique()))
        states = pd.DataFrame.from_dict(
            {state: _as_one_source(source, files) for state, files in snapshots},
            orient="index",
            columns=["code", "language"],
            dtype="str",
        )
    else:
        table.notes.append("No code states were found with the main table, so there is no code.")
        return None
    # Every attempt gets its own copy of a state.
    if states["code"].str.len().reindex(ids).sum() > limits.UNPACKED_BYTES:
        raise InputError(
            f"{table.name}: the attempts' code comes to more than "
            f"{limits.UNPACKED_BYTES // limits.MIB:,} MiB, which is the limit."
        )
    found = states.reindex(ids).set_axis(ids.index)
    if (missing := found["code"].isna()).any():
        table.notes.append(
            f"{missing.sum():,} submissions have a code state that is missing (the first is "
            f"{ids[missing].iloc[0]!r}), and are kept with empty code."
        )
    return found["code"].fillna(""), found["language"].fillna("")


def _from_table(table: Table) -> pd.DataFrame:
    if not table.find("CodeStateID", "ID") or not (code := table.find("Code")):
        raise table.missing("'Code'" if table.find("CodeStateID", "ID") else "'CodeStateID'")
    states = pd.DataFrame(
        {"id": table.text("CodeStateID", "ID"), "code": as_text(table.cells[code])}
    )
    states = states[states["id"].ne("")]
    if states["id"].is_unique:
        return states.set_index("id").assign(language="")
    # A state of several files has a row for each.
    states = states.assign(file=table.text("CodeStateSection")).drop_duplicates()
    cause = "is listed again with different code."
    table.refuse(states.duplicated(["id", "file"]), str(table.find("CodeStateID", "ID")), cause)
    states = states.sort_values("file")
    return join_by(states["id"], states["code"], "\n").to_frame("code").assign(language="")


def _from_directories(
    files: Folder, folder: str, names: list[str], wanted: Collection[str], all_ids: Collection[str]
) -> Snapshots:
    """Ids are matched against the listing and never used as paths, so none can lead outside."""
    members = defaultdict(list)
    for name in names:
        # Where both "a" and "a/2" are states, the files of "a/2" are no part of "a".
        state = name.removeprefix(f"{folder}/")
        while state and state not in all_ids:
            state = state.rpartition("/")[0]
        if state and state in wanted:
            members[state].append(name)
    for state, own in members.items():
        sources = _sources_among(own)
        limits.check_submission(files.path(f"{folder}/{state}"), sum(map(files.size, sources)))
        yield state, {name: files.read_member(name) for name in sources}


def _from_git(files: Folder, folder: str, names: list[str], wanted: Collection[str]) -> Snapshots:
    from dulwich.object_store import DiskObjectStore, iter_tree_contents
    from dulwich.objects import Commit, ObjectID

    # dulwich has no one error for damage: it raises whatever the broken bytes lead to.
    damaged = refusing(files.path(folder), "is a damaged Git repository", Exception)
    with TemporaryDirectory() as copy, damaged:
        # Only objects are copied: a repository's settings can point to other places on the disk.
        for name in names:
            if match := _GIT_OBJECT.search(name):
                Path(copy, match[1]).parent.mkdir(exist_ok=True)
                Path(copy, match[1]).write_bytes(files.read_member(name))
        store = DiskObjectStore(copy, loose_object_size_limit=limits.SUBMISSION_BYTES)
        try:
            for state in wanted:
                key = ObjectID(state.lower().encode())
                is_stored = re.fullmatch(b"[0-9a-f]{40}", key) and key in store
                if is_stored and isinstance(commit := store[key], Commit):
                    name = f"{files.path(folder)}, commit {state}"
                    tree = iter_tree_contents(store, commit.tree, include_trees=True)
                    entries = list(islice(tree, limits.MEMBERS + 1))
                    limits.check_members(name, len(entries))
                    blobs = {
                        entry.path.decode(errors="replace"): entry.sha
                        for entry in entries
                        if S_ISREG(entry.mode)
                    }
                    sources, size = {}, 0
                    for path in _sources_among(blobs):
                        sources[path] = store[blobs[path]].as_raw_string()
                        limits.check_submission(name, size := size + len(sources[path]))
                    yield state, sources
        finally:
            store.close()


def _language(name: str) -> str | None:
    return _EXTENSIONS.get(PurePosixPath(name).suffix.lower())


def _sources_among(names: Collection[str]) -> list[str]:
    """Leaves out build products and notes, where the extensions tell them from source code."""
    return sorted([name for name in names if _language(name) is not None] or names)


def _as_one_source(source: Source, files: dict[str, bytes]) -> tuple[str, str]:
    languages = set(filter(None, map(_language, files)))
    code = "\n".join(map(source.decode_code, files.values()))
    return code, languages.pop() if len(languages) == 1 else ""


def mentioned_language(text: str) -> str:
    """The one language that text like "Java 8; CodeWorkout" names, or else ""."""
    names = {name.replace("c++", "cpp") for name in _MENTION.findall(text.lower())}
    return names.pop() if len(names) == 1 else ""
