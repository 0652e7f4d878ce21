import pytest

from tests import site
from tests.results.conftest import location, target  # noqa: F401


@pytest.fixture
def results(location):  # noqa: F811
    """A loaded site whose settings send results to each kind of database."""
    site.settings_file(results=location)
    site.load()
    return location
