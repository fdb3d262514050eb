"""Runs a list of trainings: grouped by shape, and handed back as they finish."""

from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from pktjax.features.planning import Prepared
from pktjax.models.contract import Params
from pktjax.sweep.groups import Program, compile_program, stack_members
from pktjax.sweep.keys import keys_of
from pktjax.sweep.outcomes import Outcome, Trial, member_of
from pktjax.sweep.workers import Workers
from pktjax.training import Setup, Stopping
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

    Args:
        prepared: From `prepare`, with a plan for each trial's fold and seed.
        stopping: None runs every epoch of the plan.
        label: Names the sweep in progress. Sweeps that run side by side need different labels.
        last_weights: Gives the last epoch's weights as `params`, in place of the best epoch's.
    """
    setups = [
        Setup(x.model, prepared.capacities, stopping, workers.precision, x.optimizer)
        for x in trials
    ]

    def shapes_of(index: int) -> Params:
        member = member_of(trials[index], prepared)
        return _start_training.eval_shape(setups[index], prepared.data, member).params

    keys, to_train = [""] * len(trials), set(range(len(trials)))
    if workers.checkpoints.folder:
        keys = keys_of(prepared, trials, setups, label, last_weights, jax.default_backend())
        for index, outcome in workers.checkpoints.load(keys, trials, shapes_of, label):
            to_train.remove(index)
            workers.progress.expect(-1)
            yield outcome

    by_program: dict[Hashable, list[int]] = {}
    # A group runs until its last member stops, and like learning rates stop at like times.
    for index in sorted(to_train, key=lambda index: (trials[index].learning_rate, index)):
        by_program.setdefault(trials[index].program, []).append(index)
    lists, at_once = list(by_program.values()), workers.most_programs
    width = min(workers.width, -(-len(to_train) // len(workers.devices)))
    training = _Training(workers, prepared, trials, setups, label, last_weights)
    for first in range(0, len(lists), at_once):
        for index, outcome in training.finishing(lists[first : first + at_once], width):
            workers.checkpoints.save(outcome := outcome._replace(key=keys[index]))
            workers.progress.finished(label, outcome.summary)
            yield outcome


class _Training:
    """Trains on this process's devices."""

    def __init__(
        self,
        workers: Workers,
        prepared: Prepared,
        trials: Sequence[Trial],
        setups: Sequence[Setup],
        label: str,
        last_weights: bool,
    ) -> None:
        self._prepared, self._trials, self._setups = prepared, trials, setups
        self._workers, self._label, self._last_weights = workers, label, last_weights
        self._data_on = cache(partial(jax.device_put, prepared.data))

    def finishing(self, lists: Sequence[list[int]], width: int) -> Iterator[_Finished]:
        """The trials of each list share a program."""
        compiling: set[Future[Any]] = {
            self._workers.compilers.submit(self._launch, x, width) for x in lists
        }
        training: set[Future[Any]] = set()
        # Jobs are let go of once they are yielded, so a long sweep holds few weights.
        while compiling or training:
            done = wait(compiling | training, return_when=FIRST_COMPLETED).done
            for job in done:
                if job in compiling:
                    training.update(job.result())
                else:
                    yield from job.result()
            compiling, training = compiling - done, training - done

    def _launch(self, alike: list[int], width: int) -> list[Future[Any]]:
        workers, setup = self._workers, self._setups[alike[0]]
        workers.check_running()
        members = [member_of(self._trials[index], self._prepared) for index in alike]
        program = compile_program(setup, self._prepared.data, members, width, workers.memory)
        program.on(workers.devices[0])  # now, and not while it holds a core and memory
        groups = (alike[x : x + program.width] for x in range(0, len(alike), program.width))
        jobs = (partial(self._train, program, group) for group in groups)
        return [workers.submit_to_device(job, program.memory) for job in jobs]

    def _train(self, program: Program, indices: list[int], device: Any) -> list[_Finished]:
        data, (start, run_epoch) = self._data_on(device), program.on(device)
        members = [member_of(self._trials[index], self._prepared) for index in indices]
        group = jax.device_put(stack_members(members, program.width), device)
        state, epoch = start(data, group), 0
        while not np.asarray(state.finished).all():
            self._workers.check_running()
            state, epoch = jax.block_until_ready(run_epoch(data, group, state)), epoch + 1
            self._workers.progress.epoch(self._label, epoch)
        params = state.latest_params if self._last_weights else state.params
        state = jax.device_get(state._replace(params=params, latest=None))
        finished = []
        for place, index in enumerate(indices):
            own = jax.tree.map(lambda x, place=place: np.array(x[place]), state)
            scores = int(own.best_epoch), float(own.best_score), bool(own.diverged)
            curves = own.loss[: own.epochs], own.validation_auc[: own.epochs]
            finished.append((index, Outcome(self._trials[index], own.params, *scores, *curves)))
        return finished
