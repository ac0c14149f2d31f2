import gc
import os

import pytest

from bayeslang.cli.process import ALLOCATIONS_BETWEEN_COLLECTIONS

# Before NumPy loads. Its threads only slow each other when the tests run side by side.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)


def pytest_collection_finish():
    """The tests and their imports last for the whole run, so the collector need not scan them."""
    gc.freeze()


@pytest.fixture(autouse=True)
def quiet_floats():
    """As in the interpreter, infinities and NaN are values, not warnings."""
    import numpy as np

    with np.errstate(all="ignore"):
        yield
