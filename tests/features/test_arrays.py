"""From the table to arrays: what is laid out, fitted and batched."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pktjax
from pktjax.code import extract_paths
from pktjax.features.attempts import NONE, UNKNOWN
from pktjax.features.building import CODE_ROW, build_features
from pktjax.features.knowledge import code_sha256, match_vectors, open_vectors
from pktjax.features.planning import capacities_for, prepare
from pktjax.features.windows import lay_out
from tests.examples import course, folds_of

STUDENTS = [f"s{i}" for i in range(24)]
FOLDS = [(STUDENTS[:12], STUDENTS[12:20]), (STUDENTS[6:20], STUDENTS[:6])]


def of_students(features, students):
    return features.where(features.table["student"].isin(students))


def features_of(table, **options):
    log = pktjax.read_log(table)
    return build_features(log, log.attempts, ["paths"], pktjax.FeatureSettings(**options))


@settings(deadline=None)
@given(
    st.lists(st.lists(st.integers(0, 8), min_size=1, max_size=14), min_size=1, max_size=4),
    st.none() | st.integers(1, 6),
)
def test_each_attempt_is_scored_once_and_reads_its_latest_earlier_attempts(moments, context):
    rows = [(f"s{i}", moment) for i, own in enumerate(moments) for moment in sorted(own)]
    laid = lay_out(pd.DataFrame(rows, columns=["student", "moment"]), context)
    starts = np.repeat(np.cumsum(laid.lengths) - laid.lengths, laid.lengths)
    scored = np.flatnonzero(laid.weight)
    assert list(laid.source[scored]) == list(range(len(rows)))
    for row in scored:
        student, moment = rows[laid.source[row]]
        earlier = [i for i, other in enumerate(rows) if other[0] == student and other[1] < moment]
        read = list(laid.source[starts[row] : starts[row] + laid.visible[row]])
        assert read == earlier[len(earlier) - len(read) :]
        if context is None or len(earlier) <= context:
            assert read == earlier
        else:
            assert context // 2 < len(read) <= context


def test_a_repeated_or_empty_name_is_no_further_skill():
    table = pd.DataFrame({"student": "s", "skill": ["a~~a", "a~~", "b~~a"], "correct": 1})
    log = pktjax.read_log(table)
    names = build_features(log, log.attempts, [], pktjax.FeatureSettings()).item_names()
    assert list(names.items()) == [(0, "a"), (1, "a"), (2, "a"), (2, "b")]


def test_a_vocabulary_holds_what_two_training_students_wrote():
    table = course()
    features = features_of(table)
    ready = prepare(features, folds_of(features.table, *FOLDS), seeds=[0], epochs=1)
    for fold, vocabulary in zip(FOLDS, ready.vocabularies, strict=True):
        tokens, paths = [], []
        for student in fold[0]:
            code = table["code"][table["student"] == student].tolist()
            parts = extract_paths(code, ["python"] * len(code)).parts
            tokens += {*parts[:, 0], *parts[:, 2]}
            paths += {*parts[:, 1]}
        for kept, written in ((vocabulary.tokens, tokens), (vocabulary.paths, paths)):
            assert set(kept) == {x for x in written if written.count(x) > 1} != set(written)
        rates = table[table["student"].isin(fold[0])].groupby("problem")["correct"].mean()
        assert list(ready.items[np.argsort(vocabulary.difficulty)]) == list(
            rates.sort_values().index
        )


def test_path_ids_stand_for_the_paths_that_were_extracted():
    features = of_students(features_of(course()), STUDENTS[:20])
    ready = prepare(features, folds_of(features.table, *FOLDS), seeds=[0], epochs=1)
    written = features.code.paths[features.table[CODE_ROW]]
    for fold, vocabulary in enumerate(ready.vocabularies):
        attempts = ready.data.of_fold(fold)
        np.testing.assert_array_equal(attempts.paths == NONE, written == NONE)
        ids = attempts.path_table[attempts.paths[written != NONE]]
        parts = features.code.parts[written[written != NONE]]
        for column, known in enumerate([vocabulary.tokens, vocabulary.paths, vocabulary.tokens]):
            id_of = {identity: number for number, identity in enumerate(known, start=2)}
            assert list(ids[:, column]) == [id_of.get(x, UNKNOWN) for x in parts[:, column]]


@pytest.mark.parametrize("context", [None, 3])
def test_every_epoch_holds_each_training_student_once_in_batches_that_fit(context):
    features = features_of(course(), context=context)
    ready = prepare(
        features, folds_of(features.table, *FOLDS), seeds=[0, 1], batch_size=5, epochs=4
    )
    laid = lay_out(of_students(features, STUDENTS[:20]).table, context)
    owner = np.repeat(laid.students, laid.per_student)
    for (fold, _), plan in ready.plans.items():
        attempts = ready.data.of_fold(fold)
        history = np.repeat(np.arange(len(owner)), attempts.lengths)
        assert not np.array_equal(plan.training[0], plan.training[1])
        parts = [(x, FOLDS[fold][0]) for x in plan.training]
        for batches, students in [*parts, (plan.validation, FOLDS[fold][1])]:
            assert sorted(batches[batches != NONE]) == list(np.flatnonzero(owner.isin(students)))
            for batch in batches:
                rows = np.isin(history, batch)
                assert owner[batch[batch != NONE]].nunique() <= 5
                assert rows.sum() <= ready.capacities[-1].attempts
                assert len(set(attempts.paths[rows].ravel()) - {NONE}) <= ready.capacities[-1].paths


@given(
    st.lists(
        st.tuples(st.integers(1, 900) | st.integers(1, 10**5), st.integers(0, 10**4)), min_size=1
    )
)
def test_the_first_capacity_with_room_for_a_batchs_attempts_has_room_for_its_paths(sizes):
    capacities = capacities_for(np.array(sizes))
    for attempts, paths in sizes:
        assert all(paths <= x.paths for x in capacities if attempts <= x.attempts)
        assert attempts <= capacities[-1].attempts


def test_one_very_long_history_does_not_widen_the_other_batches():
    usual = np.array([[500, 0]] * 60)
    assert [x.attempts for x in capacities_for(usual)] == [512]
    assert [x.attempts for x in capacities_for(np.vstack([usual, [20_400, 0]]))] == [512, 20_480]


def test_vectors_by_row_and_by_code_agree(tmp_path):
    table = course(3)
    log, codes = pktjax.read_log(table), list(table["code"].unique())
    vectors = np.random.default_rng(0).normal(size=(len(codes), 4)).astype("f4")
    np.savez(tmp_path / "v.npz", vectors=vectors, code_sha256=[*map(code_sha256, codes)])
    np.save(tmp_path / "v.npy", vectors[table["code"].map(codes.index)])
    for name in ("v.npz", "v.npy"):
        matrix, rows = match_vectors(open_vectors(tmp_path / name), log, log.attempts)
        np.testing.assert_array_equal(matrix[rows], vectors[log.attempts["code"].map(codes.index)])


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (np.zeros((3, 4)), r"shape \(3, 4\)"),
        (np.full((len(course(3)), 4), np.nan), "not finite. The first is row 0"),
        ({"vectors": np.zeros((1, 4)), "code_sha256": np.array(["0"])}, "have no vector"),
        ({"vectors": np.zeros((1, 4))}, "code_sha256"),
        ("missing.npy", "cannot be read"),
        (__file__, "not a whole .npy"),
    ],
    ids=range(6),
)
def test_unusable_vectors_are_refused(vectors, message):
    log = pktjax.read_log(course(3))
    with pytest.raises(pktjax.InputError, match=message):
        match_vectors(open_vectors(vectors), log, log.attempts)


@pytest.mark.parametrize(
    ("column", "asked", "per_student"),
    [("problem", None, True), ("skill", None, False), ("skill", "student", True)],
)
def test_students_count_equally_in_the_loss_unless_skills_are_indexed(column, asked, per_student):
    log = pktjax.read_log(pd.DataFrame({"student": [*"aaab"], column: "k", "correct": 1}))
    features = build_features(log, log.attempts, [], pktjax.FeatureSettings(loss_per=asked))
    weight = prepare(
        features, folds_of(features.table, (["a", "b"], [])), seeds=[0], epochs=1
    ).data.weight[0]
    np.testing.assert_allclose(weight, [1 / 3 if per_student else 1] * 3 + [1])
