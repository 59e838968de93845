import pytest

from gxgscan.report import write_report
from tests.result.saved import example


@pytest.fixture(scope="package")
def odd_report(tmp_path_factory):
    """The folder of a report whose names hold markup, dollars, slashes and accents."""
    return write_report(example("odd names"), tmp_path_factory.mktemp("report")).parent
