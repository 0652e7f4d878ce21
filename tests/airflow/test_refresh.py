from pathlib import Path

import numpy as np
import pytest

from phenorisk.pipeline.refresh import adopt_if_no_worse
from phenorisk.pipeline.settings import load_settings
from phenorisk.vocabularies import phecodes
from tests import population

LINK = Path("embeddings")


def vectors(name, noise, every=8):
    """Phecodes lie at their organ class's corner, plus noise."""
    random, listed = np.random.default_rng(0), list(phecodes.catalogue().values())[::every]
    classes = sorted({phecode.category for phecode in phecodes.catalogue().values()})
    corner = dict(zip(classes, np.eye(len(classes)), strict=True))
    found = {
        ("Phecode", p.code): list(corner[p.category] + random.normal(0, noise, len(classes))) for p in listed
    }
    Path(name).mkdir()
    population.write_knowledge(Path(name), found)
    return Path(name).resolve()


@pytest.mark.parametrize(("noise", "every", "replaced"), [(0.01, 8, True), (2, 8, False), (0.01, 16, False)])
def test_new_vectors_replace_old_ones_only_if_no_worse(noise, every, replaced):
    old, new = vectors("old", 0.3), vectors("new", noise, every)
    assert adopt_if_no_worse(load_settings(), old, LINK).replaced
    assert adopt_if_no_worse(load_settings(), new, LINK).replaced == replaced
    assert LINK.resolve() == (new if replaced else old)


def test_the_command_trains_once_and_never_replaces_a_folder(cli, monkeypatch):
    monkeypatch.setenv("PHENORISK_NAME_ENCODER", "none")
    monkeypatch.setenv("PHENORISK_MAX_STEPS", "10")
    assert cli("embeddings", "refresh", "--out", LINK, "--json").json["replaced"]
    assert "are the same" in cli("embeddings", "refresh", "--out", LINK).out
    Path("mine").mkdir()
    assert cli("embeddings", "refresh", "--out", "mine").code == 2
