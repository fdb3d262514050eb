"""Runs a list of trainings: grouped by shape, and handed back as they finish."""

from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from pktjax.errors import InputError
from pktjax.features.planning import Prepared
from pktjax.models.contract import INPUTS, Params, name_of, needs_of
from pktjax.sweep.groups import Program, compile_program, stack_members
from pktjax.sweep.keys import keys_of
from pktjax.sweep.shapes import SpareItems, in_usual_shapes
from pktjax.sweep.split_batches import SplitProgram, split_program
from pktjax.sweep.trials import Outcome, Trial, member_of
from pktjax.sweep.workers import Workers
from pktjax.training import Optimizer, Setup, Stopping
from pktjax.training.loop import start_training

_Finished = tuple[int, Outcome]  # with its place among the trials
_Asked = tuple[Sequence[Trial], Sequence[Setup], str, bool]  # and the label, and `last_weights`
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
        prepared: From `trainer`, for a model that reads what these do.
        stopping: None runs every epoch of the plan.
        label: Names the sweep in progress. Sweeps that run side by side need different labels.
        last_weights: Gives the last epoch's weights as `params`, in place of the best epoch's.
    """
    for model in {trial.model for trial in trials}:
        if lacking := needs_of(model).intersection(INPUTS) - {
            "skills",
            *prepared.data.attempts.inputs,
        }:
            raise InputError(f"{name_of(model)} reads {min(lacking)}. Give `trainer` such a model.")
    if workers.device["platform"] == "cpu":
        prepared = in_usual_shapes(prepared)
    setups = [
        Setup(x.model, prepared.capacities, stopping, workers.precision, x.optimizer)
        for x in trials
    ]

    def shapes_of(index: int) -> Params:
        member = member_of(trials[index], prepared)
        return _start_training.eval_shape(setups[index], prepared.data, member).params

    keys, to_train = [""] * len(trials), set(range(len(trials)))
    if workers.checkpoints.folder:
        keys = keys_of(prepared, trials, setups, label, last_weights, workers.device["platform"])
        for index, outcome in workers.checkpoints.load(keys, trials, shapes_of, label):
            to_train.remove(index)
            workers.progress.expect(-1)
            yield outcome

    by_program: dict[Hashable, list[int]] = {}
    # A group runs until its last member stops, and like learning rates stop at like times.
    for index in sorted(to_train, key=lambda index: (trials[index].learning_rate, index)):
        by_program.setdefault(trials[index].program, []).append(index)
    lists, at_once = list(by_program.values()), workers.most_programs
    shared = prepared, (trials, setups, label, last_weights)
    for first in range(0, len(lists), at_once):
        some = lists[first : first + at_once]
        ends: Iterator[_Finished]
        if workers.is_remote:
            groups = [x for alike in some for x in _in_groups(alike, workers.width)]
            ends = (x for _, group in workers.map(_train, shared, groups, label) for x in group)
        else:
            ends = _Training(workers, *shared).finishing(some, len(to_train))
        for index, outcome in ends:
            outcome = outcome._replace(trial=trials[index], key=keys[index])
            workers.checkpoints.save(outcome)
            workers.progress.finished(label, outcome.summary)
            yield outcome


def _in_groups(indices: list[int], width: int) -> list[list[int]]:
    return [x.tolist() for x in np.array_split(indices, -(-len(indices) // width))]


def _train(
    workers: Workers, prepared: Prepared, asked: _Asked, group: list[int]
) -> list[_Finished]:
    """One group, on a worker. The client has the trials, so no model travels back."""
    ends = _Training(workers, prepared, asked).finishing([group], len(group))
    return [(index, outcome._replace(trial=None)) for index, outcome in ends]  # type: ignore[arg-type]


class _Training:
    """Trains on this process's devices."""

    def __init__(
        self,
        workers: Workers,
        prepared: Prepared,
        asked: _Asked,
    ) -> None:
        self._prepared, self._workers = prepared, workers
        self._trials, self._setups, self._label, self._last_weights = asked
        # Another optimizer than Adam may mix a table's rows, the spare ones too.
        is_plain = all(x.optimizer == Optimizer() for x in self._trials)
        is_plain &= jax.config.values["jax_threefry_partitionable"]
        self._spare = SpareItems(prepared.data, [x.model for x in self._trials if is_plain], axis=1)
        self._data_on = cache(partial(jax.device_put, self._spare.data))

    def finishing(self, lists: Sequence[list[int]], count: int) -> Iterator[_Finished]:
        """The trials of each list share a program. The devices share `count` trials in all."""
        width = min(self._workers.width, -(-count // len(self._workers.devices)))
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
        data, cores = self._spare.data, workers.cores if len(self._trials) == 1 else 1
        program: Program | SplitProgram | None = split_program(setup, data, members[0], cores)
        if not program or program.memory > workers.memory:
            program = compile_program(setup, data, members, width, workers.memory)
        program.on(workers.devices[0])  # now, and not while it holds a core and memory
        groups = (alike[x : x + program.width] for x in range(0, len(alike), program.width))
        jobs = (partial(self._train, program, group) for group in groups)
        return [workers.submit_to_device(job, program.memory) for job in jobs]

    def _train(
        self, program: Program | SplitProgram, indices: list[int], device: Any
    ) -> list[_Finished]:
        data, (start, run_epoch) = self._data_on(device), program.on(device)
        members = [member_of(self._trials[index], self._prepared) for index in indices]
        group = jax.device_put(stack_members(members, program.width), device)
        state, epoch = jax.device_put(self._spare.as_drawn(start(data, group)), device), 0
        while not np.asarray(state.finished).all():
            self._workers.check_running()
            state, epoch = jax.block_until_ready(run_epoch(data, group, state)), epoch + 1
            self._workers.progress.epoch(self._label, epoch)
        params = state.latest_params if self._last_weights else state.params
        state = jax.device_get(state._replace(params=params, latest=None))
        state, finished = self._spare.removed(state), []
        for place, index in enumerate(indices):
            own = jax.tree.map(lambda x, place=place: np.array(x[place]), state)
            scores = int(own.best_epoch), float(own.best_score), bool(own.diverged)
            curves = own.loss[: own.epochs], own.validation_auc[: own.epochs]
            finished.append((index, Outcome(self._trials[index], own.params, *scores, *curves)))
        return finished
