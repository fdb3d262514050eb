"""Each flaw, switched on by name: what it lets in, and that nothing gets in without it."""

from contextlib import contextmanager
from functools import cache

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pktjax
from pktjax.estimators.interface import Task
from pktjax.estimators.registry import variant_of
from pktjax.features.attempts import UNKNOWN
from pktjax.features.building import build_features
from pktjax.flaws import AS_PUBLISHED, FLAWS, Switches
from tests.examples import course, folds_of

TABLE = course(24)
LOG = pktjax.read_log(TABLE)
STUDENTS = [f"s{i}" for i in range(24)]
SPLITS = pd.DataFrame({"student": STUDENTS, "split": ["0", "1", "test"] * 8})
TESTED = STUDENTS[2::3]
GRID = pktjax.Grid(learning_rate=0.05, dropout=0.4, max_epochs=8, patience=2, batch_size=4)
DKT, ECKT = "dkt+hidden=8", "eckt+hidden=8+embedding=5"
WINDOW = 10
VECTORS = np.random.default_rng(0).normal(size=(len(TABLE), 4))


def compare(data, model, flaws=(), **options):
    usual = {"grid": GRID, "splits": SPLITS, "window": WINDOW, "vectors": VECTORS}
    return pktjax.compare(data, [model], flaws=flaws, **usual | options)


@cache
def usual(model, *flaws):
    return compare(LOG, model, flaws)


def shift(one, other, students=TESTED):
    """The most that a prediction of `students` differs, among those that both made."""
    both = one.predictions.merge(other.predictions, on=["fold", "row", "student"])
    both = both[both["student"].isin(students)]
    assert len(both)
    return (both["p_correct_x"] - both["p_correct_y"]).abs().max()


@contextmanager
def compilations():
    names = []

    def listen(event, _seconds, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def prepared(*flaws, table=TABLE):
    log = pktjax.read_log(table)
    features = build_features(log, log.attempts, ["paths"], pktjax.FeatureSettings())
    (fold,) = folds_of(features.table, (STUDENTS[0::3], STUDENTS[1::3]))
    switches = Switches.named(flaws, WINDOW)
    network, read = (
        switches.variant(variant_of(DKT), features, [fold]).estimator,
        switches.read(features.table),
    )
    return network.prepare(Task(features.where(read), [fold.where(read)], [0], None, ""), 16, 1)


@pytest.mark.parametrize("flaws", [(), ("left-padding",), ("last-window",)], ids=str)
def test_with_padding_or_a_window_a_later_attempt_moves_earlier_predictions(flaws):
    last = LOG.attempts[LOG.attempts["student"].isin(TESTED)].groupby("student")["row"].last()
    longer = pd.concat([TABLE, TABLE.loc[last].assign(order=999)])
    moved = shift(usual(DKT, *flaws), compare(longer, DKT, flaws))
    assert moved > 1e-3 if flaws else moved < 1e-6


@pytest.mark.parametrize("flaws", [("left-padding",), ("last-window",)], ids=str)
def test_a_full_windows_first_attempt_is_neither_scored_nor_trained_on(flaws):
    scored, weights, lengths = [], [], set()
    for student, rows in LOG.attempts.groupby("student", sort=False)["row"]:
        kept = list(rows)[-WINDOW:] if flaws == ("last-window",) else list(rows)
        skipped = int(len(kept) >= WINDOW)
        if student in TESTED:
            scored += kept[skipped:]
            lengths.add(np.sign(len(rows) - WINDOW))
        else:
            weights += [0] * skipped + [1 / (len(kept) - skipped)] * (len(kept) - skipped)
    assert {-1, 1} <= lengths
    assert list(usual(DKT, *flaws).predictions.query("fold == 0")["row"]) == sorted(scored)
    np.testing.assert_allclose(prepared(*flaws).data.weight[0], weights, rtol=1e-6)


@pytest.mark.parametrize("flaws", [(), ("test-difficulty",)], ids=str)
def test_with_leaked_difficulty_test_students_move_each_others_predictions(flaws):
    changed = TABLE["student"].isin(TESTED[1:])
    correct = TABLE["correct"].mask(changed, (TABLE["problem"] == "p2").astype(int))
    table = TABLE.assign(correct=correct).drop(columns="score")
    moved = shift(usual(ECKT, *flaws), compare(table, ECKT, flaws), TESTED[:1])
    assert moved > 1e-3 if flaws else moved < 1e-6


def test_leaked_difficulty_ranks_by_every_students_answers():
    table = (
        TABLE.drop(columns="score")
        .assign(
            correct=TABLE["correct"].mask(TABLE["student"].isin(TESTED), TABLE["problem"] == "p2")
        )
        .astype({"correct": int})
    )
    expected = table.groupby("problem")["correct"].mean().rank() - 1
    leaked, plain = (prepared(*x, table=table).vocabularies[0] for x in (["test-difficulty"], []))
    assert list(leaked.difficulty) == list(expected) != list(plain.difficulty)


@pytest.mark.parametrize(
    ("flaws", "student", "known"),
    [([], "s1", False), (["shared-vocabulary"], "s1", True), (["shared-vocabulary"], "s2", False)],
)
def test_a_shared_vocabulary_holds_what_one_validation_student_wrote(flaws, student, known):
    table = TABLE.assign(code=TABLE["code"].mask(TABLE["student"] == student, "rare = word"))
    log = pktjax.read_log(table[table["student"] == student])
    written = build_features(log, log.attempts, ["paths"], pktjax.FeatureSettings()).code.parts
    result = prepared(*flaws, table=table)
    assert set(np.isin(written[:, 1], result.vocabularies[0].paths)) == {known}
    assert (UNKNOWN in result.data.attempts.path_table) == (not flaws)


def test_the_last_epoch_is_scored_and_the_best_is_reported():
    results = [compare(LOG, DKT, x, validation_only=True) for x in ([], ["last-epoch"])]
    best, last = (
        [roc_auc_score(x["correct"], x["p_correct"]) for _, x in one.predictions.groupby("fold")]
        for one in results
    )
    curves = results[0].curves.groupby("fold")["validation_auc"]
    assert best == pytest.approx(list(curves.max()), abs=1e-3)
    assert last == pytest.approx(list(curves.last()), abs=1e-3)
    assert last != pytest.approx(best, abs=3e-3)
    pd.testing.assert_frame_equal(results[1].trainings.drop(columns="flaws"), results[0].trainings)


def test_dropout_at_test_time_changes_predictions_repeatably_and_no_training():
    plain, noisy = usual(ECKT), usual(ECKT, "test-dropout")
    pd.testing.assert_frame_equal(noisy.curves.drop(columns="flaws"), plain.curves)
    assert shift(plain, noisy) > 1e-3
    assert shift(noisy, compare(LOG, ECKT, "test-dropout")) == 0


def test_first_attempts_and_their_auc():
    seen, previous, really, by_row = set(), None, {}, {}
    for row, student, problem in LOG.attempts[["row", "student", "problem"]].to_numpy():
        really[row], by_row[row] = (student, problem) not in seen, (student, problem) != previous
        seen.add(previous := (student, problem))
    assert really != by_row
    for result, expected in ((usual(DKT), really), (usual(DKT, "first-by-row"), by_row)):
        predictions = result.predictions
        assert list(predictions["first_attempt"]) == [expected[x] for x in predictions["row"]]
        folds = predictions[predictions["first_attempt"]].groupby("fold")
        aucs = [roc_auc_score(x["correct"], x["p_correct"]) for _, x in folds]
        assert result.metrics["auc_first"][0] == pytest.approx(np.mean(aucs))
    # The window hides a student's earlier attempts from the model, but they were still made.
    windowed = usual(DKT, "last-window").predictions
    assert list(windowed["first_attempt"]) == [really[x] for x in windowed["row"]]


@pytest.mark.parametrize(
    ("flaws", "options"),
    [
        ("file-order", {"order": "file"}),
        ("trust-ties", {"trust_ties": True}),
        ("trust-ties,file-order", {"order": "file", "trust_ties": True}),
    ],
)
def test_reordering_a_log_equals_reading_it_that_way(flaws, options):
    changed, read = Switches.named(flaws).log(LOG), pktjax.read_log(TABLE, **options)
    pd.testing.assert_frame_equal(changed.attempts, read.attempts)
    assert (changed.flaws, changed.notes) == (read.flaws, read.notes)
    assert not changed.attempts.equals(LOG.attempts)


def test_flaws_that_change_no_shape_compile_no_training():
    jax.clear_caches()  # or `make_room_for_a_program` may, between the two comparisons
    compare(LOG, ECKT, ())
    flaws = ["test-difficulty", "last-epoch", "first-by-row", "trust-ties", "file-order"]
    with compilations() as compiled:
        compare(LOG, ECKT, flaws)
    assert compiled == []
    with compilations() as compiled:
        jax.jit(lambda x: x + 1)(0)
    assert compiled


def test_all_flaws_work_together():
    result = compare(LOG, ECKT, FLAWS)
    assert (result.run["flaws"], result.run["settings"]["window"]) == (sorted(FLAWS), WINDOW)
    assert (result.metrics["axis"][0], result.metrics["folds"][0]) == ("time", 2)
    assert result.predictions["p_correct"].between(0, 1).all()


def test_each_model_is_marked_with_the_flaws_that_touch_it():
    flaws = ["last-epoch", "test-difficulty"]
    result = pktjax.compare(
        LOG, [DKT, ECKT], flaws=flaws, grid=GRID, splits=SPLITS, vectors=VECTORS
    )
    for table in (result.metrics, result.predictions, result.trainings, result.curves):
        marks = table[["model", "flaws"]].drop_duplicates().to_numpy().tolist()
        assert marks == [[DKT, "last-epoch"], [ECKT, "last-epoch;test-difficulty"]]
    with pytest.raises(pktjax.InputError, match="no winner that a flaw"):
        pktjax.fit(LOG, DKT, tuned=result.settings)


def test_a_flaw_that_cannot_touch_a_model_is_not_claimed():
    idle = [name for name, flaw in FLAWS.items() if not flaw.affects(DKT)]
    result = compare(LOG, DKT, idle)
    assert (len(idle), len(FLAWS), result.run["flaws"]) == (5, 11, [])
    assert sum("The flaw" in note for note in result.run["notes"]) == 5
    pd.testing.assert_frame_equal(result.predictions, usual(DKT).predictions, check_exact=True)
    assert not FLAWS["last-epoch"].affects("dkt", "fixed")
    assert not FLAWS["test-dropout"].affects("code-dkt", {"dropout": 0})
    assert not FLAWS["test-difficulty"].affects("code-dkt")


def test_a_set_stands_for_its_flaws():
    for name, flaws in AS_PUBLISHED.items():
        assert Switches.named(name).on == set(flaws) < FLAWS.keys()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flaws": "left-pading"}, "no flaw 'left-pading'. Choose from time-softmax"),
        ({"flaws": "tables-3-5", "validation_only": True}, "test-difficulty reads test students"),
        ({"flaws": "last-window", "window": 1}, "from 2, not 1"),
        ({"flaws": "last-window", "features": pktjax.FeatureSettings(context=5)}, "--context"),
    ],
)
def test_a_switch_that_cannot_work_says_why(options, message):
    with pytest.raises(pktjax.InputError, match=message):
        compare(LOG, ECKT, **options)
