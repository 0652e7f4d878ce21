import pytest

from tests.validation.simulation import site, write_site


@pytest.fixture(scope="session")
def planted_people():
    """All use the same care, so that the marker's effect is the same whatever is matched on."""
    return site(seed=1, people=6000, odds=4, mortality=2, care_spread=0)


@pytest.fixture(scope="session")
def planted(planted_people, tmp_path_factory):
    return write_site(planted_people, tmp_path_factory.mktemp("planted"))


@pytest.fixture(autouse=True)
def few_bootstraps(isolated, monkeypatch):
    monkeypatch.setenv("PHENORISK_BOOTSTRAPS", "200")


@pytest.fixture(autouse=True)
def altered_on_purpose(isolated, monkeypatch):
    """These tests change a site's records between runs, and undate some, which the gates would stop."""
    monkeypatch.setenv("PHENORISK_ACCEPT_DRIFT", "true")
    monkeypatch.setenv("PHENORISK_FAIL_ABOVE", '{"undated": 1}')
