"""Shares the devices between sweeps: where each group of trainings runs, and in what memory."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any, Self, TypeVar, get_args

import jax
import joblib
from threadpoolctl import threadpool_limits

from pktjax.compile_cache import MOST_PROGRAMS
from pktjax.errors import InputError, check_choice, check_positive
from pktjax.models.kernels.products import Precision, on_a_recent_gpu
from pktjax.models.kernels.rows import on_cpu
from pktjax.progress import Progress
from pktjax.sweep.checkpoints import Checkpoints
from pktjax.sweep.memory import usual_memory

Result = TypeVar("Result")

_ACCELERATOR_WIDTH = 64


def hardware() -> dict[str, Any]:
    first, count = jax.local_devices()[0], jax.local_device_count()
    return {"platform": first.platform, "kind": first.device_kind, "count": count, "processes": 1}


class Workers:
    """A context in which sweeps run, on all local devices.

    An accelerator is fastest with many members under one `vmap`. A CPU gains nothing from that,
    and is fastest with one member on each core. Neither choice changes a result beyond rounding.
    Each group runs on one device, so none waits for another's slowest member.

    Args:
        memory: Bytes that running trainings may hold together, on each accelerator or on the CPU.
            By default, most of what is free.
        width: The most members under one `vmap`.
        threads: The most groups that run at once in this process.
        resume: A folder for a checkpoint of each finished training, where it is looked for first.
    """

    is_remote = False

    def __init__(
        self,
        *,
        memory: float | None = None,
        width: int | None = None,
        threads: int | None = None,
        precision: Precision = "float32",
        resume: str | os.PathLike[str] | None = None,
        progress: Progress | None = None,
    ) -> None:
        for name, value in (("memory", memory), ("width", width), ("threads", threads)):
            if value not in (None, math.inf):
                check_positive(f"The {name}", value)
        check_choice("The precision", precision, get_args(Precision))
        lacking = ["tf32", "bfloat16"] if jax.default_backend() == "gpu" else ["tf32"]
        if precision in lacking and not (self.is_remote or on_a_recent_gpu()):
            raise InputError(
                f"This device ({jax.local_devices()[0].device_kind}) has no {precision}, which "
                "NVIDIA's cards have from Ampere on. Use --precision float32 or fast."
            )
        # A CPU's devices share its memory, and each loads its own copy of a program.
        self.devices = jax.local_devices()[: MOST_PROGRAMS if on_cpu() else None]
        self.most_programs = MOST_PROGRAMS // (len(self.devices) if on_cpu() else 1)
        self.memory = memory or usual_memory(self.devices)
        self.width = width or (1 if on_cpu() else _ACCELERATOR_WIDTH)
        self.threads = threads or (joblib.cpu_count() if on_cpu() else 2 * len(self.devices))
        # What one training may spread over. Its parts share memory, so must share a device.
        self.cores = self.threads if on_cpu() and len(self.devices) == 1 else 1
        self.precision = precision
        self.progress = progress or Progress()
        self.checkpoints = Checkpoints(resume, self.progress)
        self.compilers = ThreadPoolExecutor(MOST_PROGRAMS)
        self._pool = ThreadPoolExecutor(self.threads)
        self._room = threading.Condition()
        self._held: dict[Any, list[int]] = {device: [] for device in self.devices}  # by each job
        self._stopped = False

    def __enter__(self) -> Self:
        # Each core has a job of its own, and BLAS's idle threads would spin on it.
        self._blas = threadpool_limits(1, "blas")
        return self

    def __exit__(self, _: Any, error: BaseException | None, __: Any) -> None:
        self.stop()
        self._blas.restore_original_limits()
        for pool in (self.compilers, self._pool):
            pool.shutdown(wait=not isinstance(error, KeyboardInterrupt))
        if error is None:
            self.checkpoints.say_unused()

    @property
    def device(self) -> dict[str, Any]:
        """What trains, for the run's record."""
        return hardware()

    def map(
        self,
        function: Callable[..., Result],
        shared: Sequence[Any],
        items: Sequence[Any],
        label: str = "",
    ) -> Iterator[tuple[int, Result]]:
        """Yields each item's place and `function(workers, *shared, item)`, as they finish.

        On a cluster, each call runs on a worker and is given that one's `Workers`.
        """
        calls = (partial(function, self, *shared, item) for item in items)
        running = {self.submit(call, 0): place for place, call in enumerate(calls)}
        return ((running.pop(future), future.result()) for future in as_completed(running))

    def side_by_side(self, jobs: Sequence[Callable[[], Result]], programs: int = 1) -> list[Result]:
        """Runs jobs that each wait on sweeps of so many programs, so that the cores stay busy.

        The jobs share the cores while they run. One failure stops them all.
        """
        cores, self.cores = self.cores, max(1, self.cores // max(1, len(jobs)))
        at_once = min(max(4, self.threads), max(1, self.most_programs // programs))
        pool = ThreadPoolExecutor(at_once)
        try:
            futures = [pool.submit(job) for job in jobs]
            for future in as_completed(futures):
                future.result()
        except BaseException as error:
            self.stop()
            pool.shutdown(wait=not isinstance(error, KeyboardInterrupt), cancel_futures=True)
            raise
        pool.shutdown()
        self.cores = cores
        return [future.result() for future in futures]

    def submit(self, job: Callable[[], Result], memory: int) -> Future[Result]:
        """Runs `job` once a thread and `memory` bytes are free."""
        return self.submit_to_device(lambda _: job(), memory)

    def submit_to_device(self, job: Callable[[Any], Result], memory: int) -> Future[Result]:
        """As `submit`, and gives `job` the least busy device that has room."""
        self.check_running()
        return self._pool.submit(self._run, job, memory)

    def stop(self) -> None:
        """Makes every job end at its next `check_running`."""
        self._stopped = True

    def check_running(self) -> None:
        if self._stopped:
            raise CancelledError

    def _run(self, job: Callable[[Any], Result], memory: int) -> Result:
        with self._room:
            free = self._room.wait_for(lambda: [x for x in self.devices if self._fits(x, memory)])
            device = min(free, key=lambda x: len(self._held[x]))
            self._held[device].append(memory)
        try:
            self.check_running()
            return job(device)
        finally:
            with self._room:
                self._held[device].remove(memory)
                self._room.notify_all()

    def _fits(self, device: Any, memory: int) -> bool:
        held = sum(sum(self._held[x]) for x in (self.devices if on_cpu() else [device]))
        return not held or held + memory <= self.memory
