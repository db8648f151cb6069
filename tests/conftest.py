import os
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    """An estimator that is given no ``random_state`` draws its seed from NumPy's global generator."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which are not part of the project. docs/benchmarks.md lists them."""
    folder = Path(os.environ.get("SLOPEWISE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real data sets are absent; set SLOPEWISE_DATA to their folder")
    return folder
