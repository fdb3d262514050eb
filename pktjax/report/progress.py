"""Progress, shown on a terminal or in a log."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from pktjax.progress import Progress
from pktjax.report.console import printable

_SECONDS_BETWEEN_LINES = 30


class Lines(Progress):
    """A line for each finished training, and now and then one for a training under way.

    Given a `bar` that is running, it shows them there instead.
    """

    def __init__(self, bar: progress.Progress | None = None) -> None:
        # rich keeps the count and the pace, and draws nothing unless the bar is started.
        self._bar = bar or progress.Progress()
        self._bar.speed_estimate_period = math.inf
        self._bar.add_task("preparing", total=None, left="")
        self._task, self._lock = self._bar.tasks[0], threading.Lock()
        self._last_line = time.monotonic()
        self._restart_pace(is_training=False)

    def note(self, text: str) -> None:
        self._last_line = time.monotonic()
        sys.stderr.write(f"{printable(text)}\n")

    def expect(self, trainings: int) -> None:
        with self._lock:
            expected = self._task.total or 0
            self._task.total = expected + trainings
            if self._task.completed >= expected:
                self._restart_pace(is_training=False)
            self._task.description = "compiling"

    def epoch(self, label: str, number: int) -> None:
        # Reading, resuming, compiling and quick fits say nothing about the pace of the networks.
        with self._lock:
            if not self._is_training:
                self._restart_pace(is_training=True)
        self._task.description = printable(f"{label}, epoch {number}")
        is_due = time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES
        self._show(self._task.description, is_due)

    def finished(self, label: str, summary: str) -> None:
        with self._lock:
            self._bar.advance(self._task.id)
            count = f"[{self._task.completed}/{self._task.total or 0}]"
        self._show(f"{count} {label}, {summary}")

    def time_left(self) -> str:
        """Such as "about 1 h 5 min left", or nothing while there is no telling."""
        seconds, timed = self._task.time_remaining, self._task.completed - self._untimed
        # Before any epoch, a few quick fits may be all that has ended.
        if not seconds or not (self._is_training or timed >= (self._task.remaining or 0)):
            return ""
        return f"about {_duration(seconds)} left"

    def _restart_pace(self, is_training: bool) -> None:
        self._is_training, self._untimed = is_training, int(self._task.completed)
        started = self._task.start_time
        self._bar.reset(self._task.id, completed=self._untimed)
        self._task.start_time = started
        self._bar.advance(self._task.id, 0)  # the pace is measured from the first sample

    def _show(self, line: str, is_due: bool = True) -> None:
        self._task.fields["left"] = left = self.time_left()
        if is_due and not self._bar.live.is_started:
            self.note("; ".join(filter(None, [line, left])))


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A bar on a terminal, and plain lines anywhere else. Both go to standard error."""
    if not sys.stderr.isatty():
        yield Lines()
        return
    with progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[left]}", markup=False),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        yield Lines(bar)
