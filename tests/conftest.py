import os
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest

from experiments.pykt_models import ABSENT, has_pykt, import_pykt


def pytest_configure(config):
    """Sets JAX up through the environment, which the tests' own subprocesses inherit."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # PyTorch's threads spin while they wait, which starves the other test process.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # The tests' inputs are tiny, so compiling is nearly all of their time. These flags cut it.
    quick = "--xla_backend_optimization_level=0"
    if version("jaxlib").startswith("0.10."):
        quick += " --xla_cpu_use_fusion_emitters=false"
    os.environ.setdefault("XLA_FLAGS", quick)
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache.name


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which may not be passed on with the project."""
    folder = os.environ.get("PKTJAX_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("PKTJAX_DATA does not name the folder of real data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def pykt():
    """Imports a file of pyKT's models by its name, as in `pykt("akt").AKT`."""
    if not has_pykt():
        pytest.skip(ABSENT)
    return import_pykt
