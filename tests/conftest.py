import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which may not be passed on with the project."""
    folder = os.environ.get("PKTJAX_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("PKTJAX_DATA does not name the folder of real data sets")
    return Path(folder)


def pytest_configure():
    import jax

    # Recent NVIDIA cards otherwise multiply float32 with ten bits of mantissa.
    jax.config.update("jax_default_matmul_precision", "highest")
