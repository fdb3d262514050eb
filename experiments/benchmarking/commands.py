"""Whole commands: on a small and a large log, and the heavy ones at ten times the usual size."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarking.bench import ASSISTMENTS, PKTJAX, Bench, Row, Timed, figure, timed

# LOG is a log, OUT a new folder, and LAST the folder of the command before.
_EACH = (
    "inspect LOG",
    *("fit LOG --model bkt --out OUT", "predict LAST LOG --out OUT/p.csv"),
    *("fit LOG --model dkt --epochs 2 --out OUT", "predict LAST LOG --out OUT/p.csv"),
    *("compare LOG --models best-lr,bkt --out OUT", "evaluate LAST/predictions.csv --out OUT"),
    "steps LOG --out OUT",
)
_WITHOUT_A_LOG = ("--help", "audit --model dkt", "demo")
_WITH_CODE = ("fit LOG --model code-dkt --epochs 1 --out OUT",)
_LARGEST = ("fit LOG --model code-dkt+embedding=350 --context 100 --epochs 1 --out OUT",)
_WITH_SKILLS = (
    "inspect LOG",
    "fit LOG --model bkt --out OUT",
    "fit LOG --model best-lr --out OUT",
    *("fit LOG --model dkt --epochs 1 --out OUT", "predict LAST LOG --out OUT/p.csv"),
)
_STUDENTS = 3_500  # give half a million answers


def each_command(bench: Bench) -> Iterator[Row]:
    """Cold has no compiled programs, and warm has those of the run before."""
    logs = {
        "": None,
        "small, simulated": bench.scaffolds(30),
        "assistments": bench.real(ASSISTMENTS),
    }
    for name, log in logs.items():
        for command in (_EACH if log else ()) if name else _WITHOUT_A_LOG:
            if bench.only in f"{name} {command}":
                cache = bench.folder / "compiled"
                shutil.rmtree(cache, ignore_errors=True)
                cold, warm = (_run(bench, command, log, cache) for _ in range(2))
                _keep(bench, log)
                yield {
                    "Command": f"`{command}`",
                    "Log": name,
                    "Cold, s": figure(cold.seconds),
                    "Warm, s": figure(warm.seconds),
                    "Peak, GB": figure(cold.gigabytes),
                }


def at_ten_times(bench: Bench) -> Iterator[Row]:
    """All cold, on simulated logs of CodeWorkout's and ASSISTments' sizes."""
    makers = {
        "course": (_WITH_CODE, lambda times: bench.course(413 * times, 5)),
        "assignment": (_LARGEST, lambda times: bench.course(413 * times)),
        "skills": (_WITH_SKILLS, lambda times: bench.scaffolds(_STUDENTS * times)),
    }
    for name, (commands, log_of) in makers.items():
        for command in (x for x in commands if bench.only in f"{name} {x}"):
            runs = []
            for log in map(log_of, (1, 10)):
                runs.append(_run(bench, command, log, None))
                _keep(bench, log)
            seconds, gigabytes, _ = zip(*runs, strict=True)
            yield {
                "Command": f"`{command}`",
                "Log": name,
                "Usual, s": figure(seconds[0]),
                "Tenfold, s": figure(seconds[1]),
                "Time grows": f"{figure(seconds[1] / seconds[0])}x",
                "Usual peak, GB": figure(gigabytes[0]),
                "Tenfold peak, GB": figure(gigabytes[1]),
                "Peak grows": f"{figure(gigabytes[1] / gigabytes[0])}x",
            }


def _run(bench: Bench, command: str, log: Path | None, cache: Path | None) -> Timed:
    shutil.rmtree(bench.folder / "out", ignore_errors=True)
    places = {"LOG": log and log.resolve(), "OUT": bench.folder / "out", "LAST": _last(bench, log)}
    words = (word.partition("/") for word in command.split())
    return timed(
        *PKTJAX, *(f"{places.get(x, x)}{slash}{rest}" for x, slash, rest in words), cache=cache
    )


def _keep(bench: Bench, log: Path | None) -> None:
    if (bench.folder / "out").exists():
        shutil.rmtree(_last(bench, log), ignore_errors=True)
        (bench.folder / "out").rename(_last(bench, log))


def _last(bench: Bench, log: Path | None) -> Path:
    return bench.folder / f"last-{log and log.name}"
