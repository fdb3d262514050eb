"""Runs a list of trainings: grouped by shape, and handed back as they finish."""

import itertools
import threading
import time
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import Any

import jax
import numpy as np

from pktjax.features.batches import Dataset
from pktjax.features.planning import Prepared
from pktjax.models.contract import Params
from pktjax.sweep.groups import Program, compile_program, stack_members
from pktjax.sweep.hosts import SECONDS_BETWEEN_LOOKS
from pktjax.sweep.keys import keys_of
from pktjax.sweep.outcomes import Outcome, Trial, member_of, pack, unpack
from pktjax.sweep.workers import Workers
from pktjax.training import Member, Setup, Stopping
from pktjax.training.loop import start_training

_Finished = tuple[int, Outcome]  # with its place among the trials
_start_training = jax.jit(start_training, static_argnums=0)


def sweep(
    prepared: Prepared,
    trials: Sequence[Trial],
    stopping: Stopping | None,
    workers: Workers,
    label: str = "",
    *,
    last_weights: bool = False,
) -> Iterator[Outcome]:
    """Yields outcomes in order of finishing. Each equals `train` on that trial alone.

    With several processes, each trains some and yields all.

    Args:
        prepared: From `prepare`, with a plan for each trial's fold and seed.
        stopping: None runs every epoch of the plan.
        label: Names the sweep in progress. Sweeps that run side by side need different labels.
        last_weights: Gives the last epoch's weights as `params`, in place of the best epoch's.
    """
    running = _Sweep(prepared, trials, stopping, workers, label, last_weights)
    for index, outcome in running.finishing():
        running.awaited.remove(index)
        if index not in running.share.resumed:
            workers.progress.finished(label, outcome.summary)
        yield outcome


class _Sweep:
    def __init__(
        self,
        prepared: Prepared,
        trials: Sequence[Trial],
        stopping: Stopping | None,
        workers: Workers,
        label: str,
        last_weights: bool,
    ) -> None:
        self._prepared, self._trials, self._workers = prepared, trials, workers
        self._label, self._last_weights = label, last_weights
        self._setups = [
            Setup(x.model, prepared.capacities, stopping, workers.precision, x.optimizer)
            for x in trials
        ]
        self._leaves_process = bool(workers.checkpoints.folder) or workers.hosts.count > 1
        self._keys = [""] * len(trials)
        if self._leaves_process:
            self._keys = keys_of(prepared, trials, self._setups, label, last_weights)
        self._kept = workers.checkpoints.load(self._keys, label)
        self.share = workers.hosts.share(label, self._keys, self._kept, workers.check_running)
        if self.share.resumed:
            workers.progress.expect(-len(self.share.resumed))
        self.awaited = set(range(len(trials)))
        self._data: dict[Any, Dataset] = {}  # by device
        self._lock = threading.Lock()

    def finishing(self) -> Iterator[_Finished]:
        while self._kept:
            index, packed = self._kept.popitem()
            self.share.post(index, packed)
            yield index, unpack(packed, self._trials[index], self._shapes_of)

        by_program: dict[Hashable, list[int]] = {}
        to_train = sorted(self.awaited - self.share.resumed)
        # A group runs until its last member stops, and like learning rates stop at like times.
        for index in sorted(to_train, key=lambda index: self._trials[index].learning_rate):
            by_program.setdefault(self._trials[index].program, []).append(index)
        width = min(self._workers.width, -(-len(to_train) // jax.device_count()))
        lists, at_once = list(by_program.values()), self._workers.most_programs
        for first in range(0, len(lists), at_once):
            yield from self._train_all(lists[first : first + at_once], width)

        while self.awaited:
            time.sleep(SECONDS_BETWEEN_LOOKS)
            yield from self._from_other_processes()

    def _train_all(self, lists: Sequence[list[int]], width: int) -> Iterator[_Finished]:
        compiling: set[Future[Any]] = {
            self._workers.compilers.submit(self._launch, x, width) for x in lists
        }
        training: set[Future[Any]] = set()
        # Jobs are let go of once they are yielded, so a long sweep holds few weights.
        while compiling or training:
            done = wait(compiling | training, SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done
            for job in done:
                if job in compiling:
                    training.update(job.result())
                else:
                    yield from job.result()
            compiling, training = compiling - done, training - done
            yield from self._from_other_processes()

    def _from_other_processes(self) -> Iterator[_Finished]:
        self._workers.check_running()
        for index, packed in self.share.collect(self.awaited):
            self._workers.checkpoints.save(self._keys[index], packed)
            yield index, unpack(packed, self._trials[index], self._shapes_of)

    def _launch(self, alike: list[int], width: int) -> list[Future[Any]]:
        workers, members = self._workers, [self._member(index) for index in alike]
        workers.check_running()
        setup = self._setups[alike[0]]
        program = compile_program(setup, self._prepared.data, members, width, workers.memory)
        program.on(workers.devices[0])  # now, and not while it holds a core and memory
        job = partial(self._train_next, program, filter(self.share.claim, alike))
        return [workers.submit_to_device(job, program.memory) for _ in alike[:: program.width]]

    def _train_next(
        self, program: Program, unclaimed: Iterator[int], device: Any
    ) -> list[_Finished]:
        with self._lock:
            indices = list(itertools.islice(unclaimed, program.width))
            if not indices:
                return []
            if device not in self._data:
                self._data[device] = jax.device_put(self._prepared.data, device)
        data, (start, run_epoch) = self._data[device], program.on(device)
        members = [self._member(index) for index in indices]
        group = jax.device_put(stack_members(members, program.width), device)
        state, epoch = start(data, group), 0
        while not np.asarray(state.finished).all():
            self._workers.check_running()
            state, epoch = jax.block_until_ready(run_epoch(data, group, state)), epoch + 1
            self._workers.progress.epoch(self._label, epoch)
        params = state.latest_params if self._last_weights else state.params
        state = jax.device_get(state._replace(params=params, latest=None))
        return [
            self._finish(index, jax.tree.map(lambda x, place=place: np.array(x[place]), state))
            for place, index in enumerate(indices)
        ]

    def _finish(self, index: int, training: Any) -> _Finished:
        outcome = Outcome(
            trial=self._trials[index],
            params=training.params,
            best_epoch=int(training.best_epoch),
            best_score=float(training.best_score),
            diverged=bool(training.diverged),
            loss=training.loss[: training.epochs],
            validation_auc=training.validation_auc[: training.epochs],
            key=self._keys[index],
        )
        if self._leaves_process:
            packed = pack(outcome)
            self._workers.checkpoints.save(outcome.key, packed)
            self.share.post(index, packed)
        return index, outcome

    def _member(self, index: int) -> Member:
        return member_of(self._trials[index], self._prepared)

    def _shapes_of(self, trial: Trial) -> Params:
        member, setup = member_of(trial, self._prepared), self._setups[self._trials.index(trial)]
        return _start_training.eval_shape(setup, self._prepared.data, member).params
