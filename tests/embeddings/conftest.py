import pytest

from phenorisk.embeddings.graph_files import write_graph
from phenorisk.pipeline.embed import train_embeddings
from phenorisk.pipeline.settings import Settings
from tests.embeddings import organs


@pytest.fixture(autouse=True)
def no_download(isolated, monkeypatch):
    monkeypatch.setenv("PHENORISK_NAME_ENCODER", "none")


@pytest.fixture(scope="session")
def small_graph(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small") / "graph"
    write_graph(organs.graph(), folder, {"sources": [], "patient_data": False})
    return folder


@pytest.fixture(scope="session")
def small_embeddings(small_graph):
    out = small_graph.with_name("embeddings")
    train_embeddings(Settings(graph=small_graph, out=out, name_encoder="none", device="cpu", max_steps=40))
    return out
