"""Runs calls on the workers of a Dask cluster, which retries those of a worker that is lost.

Only this file imports Dask. What a call reads travels as bytes, once, and stays with the scheduler
until the run ends, so a worker that comes late or replaces another can still have it.
"""

import dataclasses
import hashlib
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any

import dask
import distributed
import jax

from pktjax.compile_cache import MOST_PROGRAMS, use_compile_cache
from pktjax.errors import InputError, refusing
from pktjax.models.kernels.products import Precision
from pktjax.models.kernels.rows import on_cpu
from pktjax.progress import Progress
from pktjax.sweep.cluster_code import Parcel, own_digests, own_modules, refuse_old_code
from pktjax.sweep.keys import software
from pktjax.sweep.workers import Workers, hardware

_SECONDS_BETWEEN_LOOKS = 0.02
_SWEEPS_AT_ONCE = 32  # workers may yet come, so this cannot follow their number
_SHARE_OF_THE_LIMIT = 0.6  # Dask pauses a worker at 0.8 of its memory
_sending = threading.Lock()  # cloudpickle's and Dask's settings are the whole process's
_runs_of_this_process: set[str] = set()


class ClusterWorkers(Workers):
    """`Workers` whose `map` runs on a cluster. `memory` is each worker's."""

    is_remote = True

    def __init__(self, cluster: Any, **settings: Any) -> None:
        memory, precision = settings.get("memory"), settings.pop("precision", "float32")
        super().__init__(**settings)
        self.precision = precision  # only the workers' devices need to have it
        self._own_modules, self._sent = own_modules(), dict[str, distributed.Future]()
        self._labels: dict[str, str] = {}  # of the calls under way
        self._used: set[str] = set()
        is_cached = jax.config.values["jax_compilation_cache_dir"] is not None
        self._terms = _Terms(
            f"pktjax-{uuid.uuid4().hex}", software(), own_digests(), memory, precision, is_cached
        )
        _runs_of_this_process.add(self._terms.run)
        with ExitStack() as closing:
            self._client = client = _client_of(cluster, closing)
            if not client.nthreads():
                self.progress.note("The cluster has no worker yet. Waiting for one.")
            cause = "needs this environment on its scheduler and workers"
            with refusing("The cluster", cause, ImportError, RuntimeError):
                ((_, first),) = self.map(_describe, (), [None])
            client.subscribe_topic(self._terms.run, self._on_epoch)
            closing.callback(client.unsubscribe_topic, self._terms.run)
            self._closing = closing.pop_all()
        self._device, self.width, threads = first
        self._terms.software["platform"] = self._device["platform"]
        self.threads = _SWEEPS_AT_ONCE
        # A worker holds a program for each of its threads at most.
        self.most_programs = MOST_PROGRAMS if threads > MOST_PROGRAMS else sys.maxsize

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        for future in self._sent.values():
            future.release()
        with suppress(distributed.client.ClosedClientError):
            self._closing.close()

    @property
    def device(self) -> dict[str, Any]:
        return self._device | {"processes": len(self._used)}

    def map(
        self,
        function: Callable[..., Any],
        shared: Sequence[Any],
        items: Sequence[Any],
        label: str = "",
    ) -> Iterator[tuple[int, Any]]:
        running: dict[distributed.Future, int] = {}
        try:
            sent = [self._send(value, label) for value in shared] if items else []
            for place, item in enumerate(items):
                # Dask learns how long the calls of each name take.
                key = f"{function.__name__.strip('_<>')}-{uuid.uuid4().hex}"
                self._labels[key], own = label, self._pack((function, item), label)
                running[self._submit(_call, self._terms, own, *sent, key=key)] = place
            while running:
                self.check_running()
                for future in [future for future in running if future.done()]:
                    yield running.pop(future), self._result_of(future, label)
                time.sleep(_SECONDS_BETWEEN_LOOKS * bool(running))
        except (distributed.client.FutureCancelledError, distributed.client.ClosedClientError):
            raise InputError("The cluster's scheduler has gone. Start it, and run again.") from None
        finally:
            for future in running:
                future.release()

    def _result_of(self, future: distributed.Future, label: str) -> Any:
        try:
            result, said, worker = future.result()
        except distributed.KilledWorker as error:
            raise InputError(
                f"{label}: {error.allowed_failures + 1} workers in turn died on one training. They "
                "may lack memory or time: give each more, or fewer threads. Their logs say why."
            ) from None
        self._used.add(worker)
        del self._labels[str(future.key)]
        for event, arguments in said:
            getattr(self.progress, event)(*arguments)
        return result.value

    def _send(self, value: Any, label: str) -> distributed.Future:
        parcel = self._pack(value, label)
        key = f"data-{hashlib.sha256(parcel.content).hexdigest()}{self._terms.run[-32:]}"
        if key not in self._sent:
            self._sent[key] = self._submit(Parcel, parcel.content, key=key)
        return self._sent[key]

    def _submit(self, *call: Any, key: str) -> distributed.Future:
        # Scattered data, which Dask's warning advises, is lost with the worker that holds it.
        with _sending, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self._client.submit(*call, key=key)

    def _pack(self, value: Any, label: str) -> Parcel:
        with _sending, refusing(label, "the model cannot be sent to the cluster", Exception):
            return Parcel.of(value, self._own_modules)

    def _on_epoch(self, event: tuple[float, Any]) -> None:
        if (label := self._labels.get(event[1]["key"])) is not None:
            self.progress.epoch(label, event[1]["epoch"])


def _client_of(cluster: Any, closing: ExitStack) -> distributed.Client:
    if isinstance(cluster, distributed.Client):
        return cluster
    if not (hasattr(cluster, "scheduler_address") or (isinstance(cluster, str) and cluster)):
        raise InputError(f"A cluster is a Dask client or a scheduler's address, not {cluster!r}.")
    with refusing(f"--cluster {cluster}", "cannot be joined", ValueError, TypeError, RuntimeError):
        client = distributed.Client(cluster, set_as_default=False)
    closing.callback(client.close)
    return client


@dataclasses.dataclass
class _Terms:
    """What the client asks of every worker."""

    run: str
    software: dict[str, Any]
    modules: dict[str, str]  # the digests of the user's own
    memory: float | None
    precision: Precision
    uses_compile_cache: bool


class _Call(Workers, Progress):
    """A worker's `Workers`, as one call sees them. The client hears of its progress."""

    def __init__(self, terms: _Terms) -> None:
        self._worker = worker = distributed.get_worker()
        self._run_name, self._key = terms.run, worker.get_current_task()
        with _sending:
            shared = _workers_here(terms.memory, terms.precision, worker)
        vars(self).update(vars(shared), progress=self)
        self.said: list[tuple[str, tuple[str, ...]]] = []

    def check_running(self) -> None:
        task = self._worker.state.tasks.get(self._key)
        if task is None or task.state == "cancelled":  # Dask cannot stop a thread
            raise CancelledError

    def epoch(self, label: str, number: int) -> None:
        self._worker.log_event(self._run_name, {"key": self._key, "epoch": number})

    def note(self, text: str) -> None:
        self.said.append(("note", (text,)))

    def finished(self, label: str, summary: str) -> None:
        self.said.append(("finished", (label, summary)))


@cache
def _workers_here(memory: float | None, precision: Precision, worker: Any) -> Workers:
    """They last as long as the worker, and share its devices and memory between its calls."""
    workers = Workers(memory=memory, precision=precision, threads=worker.state.nthreads)
    if (limit := worker.memory_manager.memory_limit) and not memory and on_cpu():
        workers.memory = min(workers.memory, _SHARE_OF_THE_LIMIT * limit)
    return workers.__enter__()


def _call(terms: _Terms, own: Parcel, *shared: Parcel) -> tuple[Parcel, list[Any], str]:
    address, here = distributed.get_worker().address, software()
    here["platform"] = jax.default_backend()
    if unlike := [f"{k} {here[k]}, not {x}" for k, x in terms.software.items() if here[k] != x]:
        raise InputError(
            f"The worker {address} has {'; '.join(unlike)}. Start all workers from this "
            "environment, on one kind of device, and start them again after an upgrade."
        )
    if terms.uses_compile_cache:
        use_compile_cache()
    workers, (function, item) = _Call(terms), own.value
    result = function(workers, *(parcel.value for parcel in shared), item)
    if terms.run not in _runs_of_this_process:  # a worker in the client's own shares its modules
        refuse_old_code(terms.modules)
    with refusing("A fitted model", "cannot be sent back from the cluster", Exception):
        return Parcel.of(result, []), workers.said, address


def _describe(workers: Workers, _: None) -> tuple[dict[str, Any], int, int]:
    return hardware(), workers.width, workers.threads
