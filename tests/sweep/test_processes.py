"""One device, several devices, and a killed run all give the same results."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import joblib
import pytest

from tests.examples import course

# It has dropout and random weights, and compiles in a moment.
MODEL = """
import jax

class Mine:
    needs = ("dropout",)

    def init(self, key, attempts):
        return {"bias": jax.random.normal(key, (attempts.sizes.items,))}

    def apply(self, params, attempts, dropout):
        bias = params["bias"]
        if dropout is not None:
            bias *= jax.random.bernoulli(dropout.key, 1 - dropout.rate, bias.shape)
        return bias[attempts.items[:, 0]]
"""
# The command, with a brake: once as many trainings have begun as the file `hold` says, each new
# group leaves its device's name and waits until the file says more.
COMMAND = """
import itertools, pathlib, signal, time
from pktjax.cli import main
from pktjax.sweep.groups import Program

hold, kept, on = pathlib.Path("hold"), pathlib.Path("out/checkpoints"), Program.on
begun = itertools.count(len([*kept.glob("*.npz")]))

def braked(program, device):
    start, run_epoch = on(program, device)

    def start_later(*arguments):
        training, before = start(*arguments), next(begun)
        while before >= int(hold.read_text()):
            pathlib.Path(f"held-on-{training.epochs.device.id}").touch()
            time.sleep(0.05)
        return training

    return start_later, run_epoch

Program.on = braked
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
main()
"""
GRID = "learning_rate = [0.01, 0.1, 0.3]\nmax_epochs = 4"
LINE = "compare log.csv --models mine:Mine --grid grid.toml --no-audit --out out"
TABLES = ("metrics", "predictions", "trainings", "curves", "splits")
TRAININGS = 3 + 4
NEVER = 99


class Host:
    """A working folder of its own, as if on a machine of its own."""

    def __init__(self, folder, students=14):
        self.folder, self.kept, self.process = folder, folder / "out/checkpoints", None
        (folder / "mine.py").write_text(MODEL)
        (folder / "grid.toml").write_text(GRID)
        course(students).drop(columns="code").to_csv(folder / "log.csv", index=False)

    def start(self, options="", devices=1, hold=NEVER):
        for path in self.folder.glob("held-*"):
            path.unlink()
        (self.folder / "hold").write_text(str(hold))
        cores = dict.fromkeys(["JAX_NUM_CPU_DEVICES", "LOKY_MAX_CPU_COUNT"], str(devices))
        self.process = subprocess.Popen(
            [sys.executable, "-c", COMMAND, *f"{LINE} {options}".split()],
            cwd=self.folder,
            env=os.environ | cores | {"JAX_PLATFORMS": "cpu"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        return self

    def wait(self):
        self.shown, self.logged = self.process.communicate(timeout=300)
        return self.process.returncode

    def wait_for(self, pattern, count=1):
        deadline = time.monotonic() + 300
        while len([*self.folder.glob(pattern)]) < count:
            assert self.process.poll() is None, self.process.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def results(self):
        return {name: (self.folder / f"out/{name}.csv").read_text() for name in TABLES}

    def devices_and_processes(self):
        device = json.loads((self.folder / "out/run.json").read_text())["device"]
        return device["count"], device["processes"]


@pytest.fixture
def host(tmp_path_factory):
    hosts = []

    def new(**options):
        hosts.append(Host(tmp_path_factory.mktemp("host"), **options))
        return hosts[-1]

    yield new
    for each in hosts:
        if each.process:
            each.process.kill()


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core runs one group at a time")
def test_devices_and_kills_change_no_result(host):
    """One story, as each process takes seconds to start."""
    plain = host().start()
    assert plain.wait() == 0, plain.logged
    assert re.search(rf"\[1/{TRAININGS}\] .*; about .* left", plain.logged)
    assert (plain.devices_and_processes(), plain.kept.exists()) == ((1, 1), False)

    stopped = host().start(hold=1)
    stopped.wait_for("held-*")
    stopped.wait_for("out/checkpoints/*.npz")
    stopped.process.send_signal(signal.SIGINT)
    assert stopped.wait() == 130  # though the training under way never ends
    assert stopped.logged.endswith("pktjax: stopped. The same command resumes.\n")
    assert "Traceback" not in stopped.logged

    stopped.start(devices=2, hold=4).wait_for("held-*", count=2)  # both devices are at work
    stopped.process.kill()
    assert stopped.wait() == -signal.SIGKILL
    kept = len([*stopped.kept.glob("*.npz")])
    assert [path.name for path in stopped.kept.parent.iterdir()] == ["checkpoints"]
    (stopped.kept / "notes.json").write_text("{}")

    assert stopped.start(devices=2).wait() == 0, stopped.logged
    assert (stopped.results(), stopped.devices_and_processes()) == (plain.results(), (2, 1))
    assert 0 < len(re.findall(r"^\[\d/\d\]", stopped.logged, re.MULTILINE)) == TRAININGS - kept
    assert [path.name for path in stopped.kept.iterdir()] == ["notes.json"]
