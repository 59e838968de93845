import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def close_figures():
    """The manual's examples leave their figures open, as a notebook would."""
    yield
    pyplot.close("all")
