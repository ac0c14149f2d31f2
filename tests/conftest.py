import os

import pytest

# Before NumPy loads. Its threads only slow each other when the tests run side by side.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def quiet_floats():
    """As in the interpreter, infinities and NaN are values, not warnings."""
    import numpy as np

    with np.errstate(all="ignore"):
        yield
