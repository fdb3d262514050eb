"""What is kept of a training, and when it may be used again."""

import dataclasses
import re
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import pktjax
from pktjax.features.building import build_features
from pktjax.features.planning import prepare
from pktjax.flaws.wrappers import ShownPadding
from pktjax.models import DKT, CodeDKT
from pktjax.progress import Progress
from pktjax.sweep import Trial, Workers, groups, keys, scheduling, sweep
from pktjax.sweep.checkpoints import keeping
from pktjax.training import Setup, Stopping
from tests.examples import course, folds_of

STUDENTS = [f"s{i}" for i in range(14)]
SLOPE = 1.0


@dataclasses.dataclass(frozen=True)
class Mine:
    def init(self, key, attempts):
        return [jax.random.normal(key, (attempts.sizes.items, 2)).T, jnp.ones((), jnp.bfloat16)]

    def apply(self, params, attempts, dropout):
        return SLOPE * params[0].sum(axis=0)[attempts.items[:, 0]] + params[1]


TRIALS = [Trial(Mine(), rate, 0.0, 0, 0) for rate in (0.1, 0.3)]


class Heard(Progress):
    def __init__(self):
        self.notes, self.trained, self.expected = "", 0, 0

    def note(self, text):
        self.notes += f"{text}\n"

    def expect(self, trainings):
        self.expected += trainings

    def finished(self, label, summary):
        self.trained += 1


@cache
def prepared(flipped=False, batch_size=4):
    table = course(14)
    table.loc[0, "correct"] ^= flipped
    log = pktjax.read_log(table)
    features = build_features(log, log.attempts, [], pktjax.FeatureSettings())
    folds = folds_of(features.table, (STUDENTS[:9], STUDENTS[9:]))
    return prepare(features, folds, seeds=[0, 1], batch_size=batch_size, epochs=3)


def run(folder, data=None):
    heard = Heard()
    with Workers(resume=folder, progress=heard) as workers:
        outcomes = {x.trial: x for x in sweep(data or prepared(), TRIALS, Stopping(), workers)}
    return [outcomes[trial]._replace(trial=None, key=None) for trial in TRIALS], heard


def assert_same(ours, theirs):
    jax.tree.map(lambda x, y: np.testing.assert_array_equal(x, y, strict=True), ours, theirs)


def test_resumed_trainings_are_the_same_and_need_no_compilation(tmp_path, monkeypatch):
    expected, heard = run(tmp_path)
    assert (heard.trained, heard.notes) == (2, "")
    assert_same(expected, run(None)[0])
    monkeypatch.delattr(scheduling, "compile_program")
    resumed, heard = run(tmp_path)
    assert_same(resumed, expected)
    assert (heard.trained, heard.expected) == (0, -2)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-20],
        lambda content: content.replace(b"best_epoch", b"best_epock"),
        lambda content: re.sub(rb"(?s).(?=PK\x01\x02)", b"!", content, count=1),
    ],
    ids=["empty", "torn", "a name", "a weight"],
)
def test_a_damaged_file_is_trained_again(tmp_path, damage):
    expected, _ = run(tmp_path)
    path = min(tmp_path.glob("*.npz"))
    path.write_bytes(damage(path.read_bytes()))
    again, heard = run(tmp_path)
    assert_same(again, expected)
    assert (heard.trained, "damaged" in heard.notes) == (1, True)


def test_one_changed_answer_is_noticed_and_spoils_nothing_kept(tmp_path):
    run(tmp_path)
    after, heard = run(tmp_path, prepared(flipped=True))
    assert (heard.trained, "had other data" in heard.notes) == (2, True)
    assert "2 checkpoints were not used" in heard.notes
    assert_same(after, run(None, prepared(flipped=True))[0])
    assert run(tmp_path)[1].trained == 0


def key_of(data=None, last_weights=False, setup=None, **changes):
    data, trial = data or prepared(), Trial(DKT(), 0.1, 0.0, 0, 0)._replace(**changes)
    whole = Setup(trial.model, data.capacities, Stopping())._replace(**setup or {})
    return keys.keys_of(data, [trial], [whole], "", last_weights)[0]


def test_all_that_determines_a_training_is_in_its_key(monkeypatch):
    found = [
        key_of(),
        key_of(prepared(flipped=True)),
        key_of(prepared(batch_size=5)),
        key_of(last_weights=True),
        *(key_of(**{name: 1}) for name in ("learning_rate", "dropout", "seed")),
        *(key_of(setup={"stopping": x}) for x in (None, Stopping(3), Stopping(least_gain=0.1))),
        key_of(setup={"precision": "bfloat16"}),
        *(key_of(model=x) for x in (DKT(hidden=3), CodeDKT(axis="paths"), CodeDKT(axis="time"))),
        *(key_of(model=ShownPadding(x, 5, False)) for x in (DKT(), DKT(hidden=3))),
    ]
    assert key_of() == found[0]
    monkeypatch.setattr(keys, "_versions", lambda: {"pktjax": "edited"})
    assert len({*found, key_of()}) == len(found) + 1


@pytest.mark.parametrize(
    "model", [Mine(), ShownPadding(Mine(), 5, False)], ids=["plain", "wrapped"]
)
def test_an_edit_to_what_a_users_model_reads_changes_its_key(model, monkeypatch):
    def afresh():
        for function in (groups.start_group, groups._run_epoch):
            function.clear_cache()
        return key_of(model=model)

    before = afresh()
    with monkeypatch.context() as patch:
        patch.setitem(globals(), "SLOPE", 1.0000002)
        edited = afresh()
    assert edited != before
    assert afresh() == before


def test_losers_weights_are_dropped_and_trained_again_if_they_come_to_win(tmp_path):
    def compare(rates, **options):
        grid = {"learning_rate": rates, "max_epochs": 3}
        return pktjax.compare(course(14), [Mine()], grid=grid, **options)

    rates = {0.01, 0.1, 0.3}
    rates.remove(compare(sorted(rates), resume=tmp_path).metrics["learning_rate"][0])
    weights = [b"weights" in path.read_bytes() for path in tmp_path.glob("*.npz")]
    assert (len(weights), weights.count(False)) == (3 + 4, 2)

    resumed = compare(sorted(rates), resume=tmp_path, progress=(heard := Heard()))
    assert heard.trained == heard.expected == 5
    pd.testing.assert_frame_equal(resumed.predictions, compare(sorted(rates)).predictions)


def test_a_folder_serves_one_command_at_a_time_and_is_cleared_only_after_success(tmp_path):
    folder = tmp_path / "out/kept"

    def fail():
        with keeping(folder):
            run(folder / "a script's step")
            with pytest.raises(pktjax.InputError, match="another command"), keeping(folder):
                pass
            raise InterruptedError

    with pytest.raises(InterruptedError):
        fail()
    assert len([*folder.rglob("*.npz")]) == 2
    with keeping(folder):
        pass
    assert not folder.exists()
