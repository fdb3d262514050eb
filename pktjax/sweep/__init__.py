"""Many trainings as batched computations."""

from typing import Any

from pktjax.errors import InputError
from pktjax.sweep.scheduling import sweep
from pktjax.sweep.trials import Outcome, Trial
from pktjax.sweep.workers import Workers

__all__ = ["Outcome", "Trial", "Workers", "sweep", "workers_on"]


def workers_on(cluster: Any, **settings: Any) -> Workers:
    """The workers of a Dask client or a scheduler's address, or with None this machine's."""
    if cluster is None:
        return Workers(**settings)
    try:
        from pktjax.sweep.cluster import ClusterWorkers
    except ModuleNotFoundError as error:
        raise InputError(
            f"A cluster needs {error.name}, which is not installed. In your clone of pktjax, run: "
            'pip install ".[cluster]"'
        ) from error
    return ClusterWorkers(cluster, **settings)
