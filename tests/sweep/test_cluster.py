"""A real Dask cluster on 127.0.0.1 gives one machine's results, whatever befalls its workers."""

import dataclasses
import importlib
import os
import socket
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import pktjax
from pktjax.progress import Progress
from pktjax.sweep import keys
from tests.examples import course
from tests.pages import ROOT, run_page
from tests.sweep.test_processes import MODEL

distributed = pytest.importorskip("distributed")

# A worker that runs a line of its own before each group, and notes the groups' sizes.
WORKER = """
import os, pathlib, sys, time
from distributed.cli.dask_worker import main
from pktjax.sweep.scheduling import _Training

before, train, sizes, go = sys.argv.pop(), _Training._train, [], pathlib.Path("go")

def noted(self, program, indices, device):
    sizes.append(len(indices))
    exec(before)
    return train(self, program, indices, device)

_Training._train = noted
main()
"""
OPTIONS = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --no-nanny --nthreads 1"
SCHEDULER = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
SCHEDULER["scheduler_kwargs"] = {"dashboard": False}
TABLE = course(14).drop(columns="code")
GRID = {"learning_rate": [0.01, 0.03, 0.1, 0.2, 0.3], "max_epochs": 4}


class Cluster:
    def __init__(self, client, folder):
        self.client, self.folder, self.workers = client, folder, []

    def start(self, before=""):
        address = self.client.scheduler.address
        command = [sys.executable, "-c", WORKER, address, *OPTIONS.split(), before]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        self.workers.append(subprocess.Popen(command, cwd=self.folder, env=environment))
        return self.workers[-1]

    def with_two_workers(self):
        for _ in range(2 - sum(x.poll() is None for x in self.workers)):
            self.start()
        self.client.wait_for_workers(2, timeout=200)
        return self.client


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with (
        distributed.LocalCluster(**SCHEDULER) as scheduler,
        distributed.Client(scheduler, set_as_default=False) as client,
    ):
        yield (cluster := Cluster(client, tmp_path_factory.mktemp("workers")))
        for worker in cluster.workers:
            worker.kill()
            worker.wait()


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    """A model in a module that no worker can import."""
    (folder := tmp_path_factory.mktemp("client")).joinpath("clients_own.py").write_text(MODEL)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield importlib.import_module("clients_own").Mine()
    del sys.modules["clients_own"]


CACHED = """
import dataclasses, functools, jax, pktjax

@functools.cache
def share():
    return {share}

reversed_gradient = jax.custom_vjp(lambda x: x)
reversed_gradient.defvjp(lambda x: (x, None), lambda _, d: (-d,))

@dataclasses.dataclass(frozen=True)
class Constant(pktjax.Estimator, pktjax.Fitted):
    found: float = 0.0

    def fit(self, data, fold, seed):
        return Constant(share() * float(jax.grad(reversed_gradient)(1.0)))
"""


class Heard(Progress):
    def __init__(self):
        self.left, self.trained, self.epochs = 0, 0, set()

    def expect(self, trainings):
        self.left += trainings

    def epoch(self, label, number):
        self.epochs.add(number)

    def finished(self, label, summary):
        self.left, self.trained = self.left - 1, self.trained + 1


def assert_same(
    ours, theirs, tables=("metrics", "predictions", "trainings", "curves"), **closeness
):
    for name in tables:
        pair = getattr(ours, name), getattr(theirs, name)
        pd.testing.assert_frame_equal(*pair, **closeness or {"check_exact": True})


def test_a_worker_is_killed_and_another_joins_late(cluster, mine, tmp_path):
    """The first worker is stuck in a training until the late one has taken another."""
    compare = partial(pktjax.compare, TABLE, mine, grid=GRID)
    cluster.start("while not go.exists(): time.sleep(0.05)")
    doomed = cluster.start("if len(sizes) == 2: os.kill(os.getpid(), 9)")
    threading.Thread(target=lambda: (doomed.wait(), cluster.start("go.touch()"))).start()
    expected, client = compare(), cluster.with_two_workers()

    found = compare(cluster=client, resume=tmp_path, progress=(heard := Heard()))
    assert_same(found, expected)
    assert doomed.returncode == -9
    assert found.run["device"]["processes"] in (2, 3)  # its one result may have died with it
    assert (heard.trained, heard.left, 1 in heard.epochs) == (5 + 4, 0, True)

    min(tmp_path.glob("*.npz")).unlink()
    assert_same(compare(cluster=client, resume=tmp_path, progress=(heard := Heard())), expected)
    assert heard.trained == 1
    assert_same(compare(resume=tmp_path, progress=(heard := Heard())), expected)
    assert heard.trained == 0


def test_groups_are_as_wide_as_the_workers_want_and_data_is_sent_once(cluster, mine, monkeypatch):
    from pktjax.sweep import cluster as module

    client, sent = cluster.with_two_workers(), []
    submit = client.submit

    def noting(*call, key):
        sent.append(key.partition("-")[0])
        return submit(*call, key=key)

    monkeypatch.setattr(client, "submit", noting)

    def set_width(width):
        def widen(dask_worker):
            module._workers_here(None, "float32", dask_worker).width = width
            return sys.modules["__main__"].sizes

        return max(max(x, default=0) for x in client.run(widen).values())

    compare = partial(pktjax.compare, TABLE, mine, grid=GRID | {"learning_rate": [0.1, 0.3]})
    assert set_width(64) <= 1
    wide = compare(cluster=client)
    assert set_width(1) == 10
    assert sent == ["describe", "data", "data", "train"]
    assert_same(wide, compare(), atol=1e-5)

    sent.clear()
    compare(cluster=client)  # the arrays, and the trials of the search and of the other folds
    assert (sent.count("data"), sent.count("train")) == (3, 2 + 4)


def test_bkt_the_baselines_and_every_function_use_it(cluster, tmp_path, monkeypatch):
    client, models = cluster.with_two_workers(), ["bkt", "pfa", LogisticRegression()]
    scaffolds = pktjax.simulate_scaffolds(students=20)
    calls = {
        partial(pktjax.compare, TABLE, models): ["metrics", "predictions", "parameters"],
        partial(pktjax.cross_validate, TABLE): ["predictions", "parameters"],
        partial(pktjax.fit, TABLE, "bkt"): ["parameters"],
        partial(pktjax.steps, scaffolds, folds=2, replicates=100): ["metrics", "sensitivity"],
    }
    expected = {call: call() for call in calls}
    # From here on, only the workers can fit.
    monkeypatch.delattr("pktjax.estimators.bkt.skill_model.run_batch")
    monkeypatch.delattr("pktjax.estimators.regression.PFA._weights")
    for call, tables in calls.items():
        assert_same(call(cluster=client, progress=(heard := Heard())), expected[call], tables)
        assert heard.left == 0 < heard.trained

    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("log.csv", index=False)
    run_page(
        f"```sh\npktjax fit log.csv --model pfa --out m --cluster {client.scheduler.address}\n```"
    )
    assert len(pktjax.predict(pktjax.load_model("m"), TABLE).table) == len(TABLE)


@dataclasses.dataclass(frozen=True)
class Constant(pktjax.Estimator, pktjax.Fitted):
    held: object = None

    def fit(self, data, fold, seed):
        if self.held == "refuse":
            raise pktjax.InputError("Not these students.")
        return self

    def predict(self, data):
        return {"p_correct": np.full(len(data.table), 0.5)}


class Missing:
    def __reduce__(self):
        return importlib.import_module, ("a_package_that_workers_lack",)


@pytest.mark.parametrize(
    ("held", "message"),
    [
        (threading.Lock(), "cannot be sent to the cluster .*lock"),
        (Missing(), "Install there .*a_package_that_workers_lack"),
        ("refuse", "Not these students"),
    ],
    ids=["a lock", "a package", "its own error"],
)
def test_a_model_that_cannot_run_there_is_refused(cluster, held, message):
    with pytest.raises(pktjax.InputError, match=message):
        pktjax.fit(TABLE, Constant(held), cluster=cluster.with_two_workers())


def test_a_worker_with_other_software_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(keys, "_versions", lambda: {"jax": "0.1"})
    with pytest.raises(pktjax.InputError, match=r"The worker .* has jax .*, not 0\.1\."):
        pktjax.fit(TABLE, "pfa", cluster=cluster.with_two_workers())


def test_what_is_no_cluster_is_refused(monkeypatch):
    import dask

    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(pktjax.InputError, match="cannot be joined"):
            pktjax.fit(TABLE, "pfa", cluster=f"127.0.0.1:{deaf.getsockname()[1]}")
    with pytest.raises(pktjax.InputError, match="a Dask client or"):
        pktjax.fit(TABLE, "pfa", cluster=4)

    monkeypatch.delitem(sys.modules, "pktjax.sweep.cluster")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(pktjax.InputError, match=r"pip install .*\[cluster\]"):
        pktjax.fit(TABLE, "pfa", cluster=4)


def test_a_lost_scheduler_ends_the_run_that_waits_for_a_worker():
    with distributed.LocalCluster(**SCHEDULER) as scheduler:

        class Closing(Progress):
            def note(self, text):
                if "no worker yet" in text:
                    threading.Timer(0.5, scheduler.sync, [scheduler.scheduler.close]).start()

        with pytest.raises(pktjax.InputError, match="scheduler has gone"):
            pktjax.fit(TABLE, "pfa", cluster=scheduler.scheduler_address, progress=Closing())


def test_a_worker_that_imported_an_earlier_version_of_a_module_is_refused(cluster, monkeypatch):
    file, client = cluster.folder / "cached_own.py", cluster.with_two_workers()
    file.write_text(CACHED.format(share=0.25))
    monkeypatch.syspath_prepend(cluster.folder)
    module = importlib.import_module("cached_own")
    assert pktjax.fit(TABLE, module.Constant(), cluster=client).predictors["a"].found == -0.25
    client.run(
        exec, "import cached_own, pktjax.sweep.cluster_code as x; x.refuse_old_code({})"
    )  # both
    file.write_text(CACHED.format(share=0.125))
    with pytest.raises(pktjax.InputError, match="another version of your module cached_own"):
        pktjax.fit(TABLE, importlib.reload(module).Constant(), cluster=client)
    client.run(exec, "import sys; del sys.modules['cached_own']")
    del sys.modules["cached_own"]
