"""`embeddings train`, `extend` and `tune`, and the embeddings that a run makes for itself."""

import json
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from phenorisk.embeddings import checkpoint, store, training
from phenorisk.embeddings.graph_files import read_graph
from phenorisk.embeddings.model import Inputs
from phenorisk.embeddings.sources import all_links, node_table
from phenorisk.pipeline.embed import default_embeddings
from phenorisk.pipeline.settings import Settings
from phenorisk.vocabularies import phecodes
from phenorisk.vocabularies.codes import Code
from phenorisk.vocabularies.links import SiteVocabulary, link_table
from phenorisk.vocabularies.vectors import read_vectors, sha256
from tests.embeddings.organs import WORDS, members, write_edges, write_nodes


@pytest.fixture
def train(cli, small_graph):
    def run(*options, out="out", recipe=None, graph=small_graph):
        if recipe:
            Path("recipe.toml").write_text(recipe.replace("; ", "\n"))
            options += ("--recipe", "recipe.toml")
        return cli(
            "embeddings", "train", "--graph", graph, "--out", out, "--device", "cpu", "--json", *options
        )

    return run


def group_of(vectors, codes):
    """The group whose phecodes are nearest to each code."""
    centres = np.stack([vectors.unit(members(word)[0]).mean(axis=0) for word in WORDS.values()])
    return [list(WORDS.values())[best] for best in (vectors.unit(codes) @ centres.T).argmax(axis=1)]


def drugs_placed(folder):
    vectors = read_vectors(Path(folder))
    return np.mean(
        [found == word for word in WORDS.values() for found in group_of(vectors, members(word)[1])]
    )


def test_drugs_come_to_lie_with_their_diseases(small_embeddings):
    assert drugs_placed(small_embeddings) == 1


def test_the_paper_preset_learns(train):
    """Narrower, faster and from the same start: one step is the untrained control."""
    narrow = "width = 48; learning_rate = 0.003; check_every = 1000"
    before, after = (
        train("--preset", "paper", "--max-steps", steps, recipe=narrow).json["held_out_auc"]
        for steps in (1, 80)
    )
    assert before < 0.7 and after > 0.85
    assert drugs_placed("out") > 0.95


def test_the_paper_preset_runs_at_its_published_size(train):
    assert train("--preset", "paper", "--max-steps", 1).json["width"] == 128
    model, _ = store.read_model(Path("out"), torch.device("cpu"))
    assert [layer.key_relation.shape for layer in model.network.layers] == 4 * [(1, 3, 512, 512)]


def test_a_graph_too_big_for_a_whole_pass_is_sampled(train, monkeypatch):
    monkeypatch.setattr(training, "WHOLE_PASS_EDGES", 100)
    monkeypatch.setattr(training, "_NODES_PER_BATCH", 100)
    assert train("--max-steps", 20).code == 0
    assert drugs_placed("out") == 1


def test_the_seed_decides_the_result(train):
    for out, seed in (("a", 3), ("b", 3), ("c", 4)):
        train("--seed", seed, "--max-steps", 5, out=out)
    a, b, c = (sha256(Path(out, "vectors.parquet")) for out in "abc")
    assert a == b != c


def test_training_stops_when_held_out_edges_stop_improving(train):
    assert train(recipe="check_every = 2; patience = 2; epochs = 1000").json["steps"] < 100


def test_an_interrupted_training_leaves_nothing_and_resumes_exactly(train, monkeypatch):
    recipe, save = "check_every = 3; max_steps = 9; patience = 0", checkpoint.save
    train(out="whole", recipe=recipe)

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "save", save_and_stop)
        assert train(recipe=recipe).code != 0
    assert not Path("out").exists()
    assert "Resuming from step 3" in train(recipe=recipe).err
    assert sha256(Path("out/vectors.parquet")) == sha256(Path("whole/vectors.parquet"))
    assert not list(Path().glob("*.checkpoint"))


def test_a_failure_while_writing_keeps_the_earlier_embeddings(train, small_embeddings, monkeypatch):
    shutil.copytree(small_embeddings, "out")

    def full_disk(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(store, "write_vectors", full_disk)
    assert "No space left" in train("--max-steps", 1).err
    assert read_vectors(Path("out")).checksum == read_vectors(small_embeddings).checksum
    assert not list(Path().glob(".out*"))


def test_the_saved_model_gives_the_saved_vectors(small_embeddings):
    model, encoder = store.read_model(small_embeddings, torch.device("cpu"))
    inputs = Inputs.of(read_graph(small_embeddings)[0], encoder, model.recipe, 0)
    np.testing.assert_allclose(model.embed(inputs), read_vectors(small_embeddings).matrix, atol=1e-5)


def test_a_crosswalk_reaches_the_embeddings(train):
    train("--max-steps", 1, "--crosswalk", write_edges("x.tsv", [("NDC", "1", "RxNorm", "1000", "maps_to")]))
    assert read_vectors(Path("out")).crosswalk["code_2"].to_pylist() == ["1000"]


def edit_manifest(folder, **changes):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | changes))


def drop_a_node(folder):
    pq.write_table(pq.read_table(folder / "nodes.parquet")[1:], folder / "nodes.parquet")


def drop_a_node_and_sign(folder):
    drop_a_node(folder)
    edit_manifest(folder, checksums={file.name: sha256(file) for file in folder.glob("*.parquet")})


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (drop_a_node, "nodes.parquet has the wrong checksum"),
        (drop_a_node_and_sign, "edges.parquet has an edge to the unknown node"),
        (
            lambda folder: edit_manifest(folder, format_version=99),
            "manifest.json has the newer format version 99",
        ),
        (lambda folder: (folder / "edges.parquet").unlink(), "has no edges.parquet"),
        (shutil.rmtree, "has no manifest.json"),
    ],
)
def test_a_damaged_graph_is_refused(train, small_graph, damage, cause):
    damage(Path(shutil.copytree(small_graph, "graph")))
    refused = train(graph="graph")
    assert refused.code == 2 and cause in refused.err


@pytest.mark.parametrize(
    ("options", "recipe", "cause"),
    [
        ((), "width = 10; heads = 4", "multiple of heads"),
        ((), "colour = 1", "colour"),
        ((), "width = ", "not TOML"),
        ((), "learning_rate = 1e30", "diverged"),
        (("--preset", "best"), None, "preset"),
        (("--name-encoder", "./no/such/folder"), None, "Cannot load the name encoder"),
    ],
)
def test_bad_settings_are_refused(train, options, recipe, cause):
    refused = train(*options, recipe=recipe)
    assert refused.code == 2 and cause in refused.err


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_is_refused_without_a_gpu(train):
    assert "no CUDA device" in train("--device", "cuda").err


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_training_on_cuda(train):
    assert train("--device", "cuda", "--max-steps", 40).code == 0
    assert drugs_placed("out") == 1


def test_new_codes_are_placed_without_training(cli, small_embeddings):
    named, mapped, linked = Code("Local", "n"), Code("Local", "m"), Code("RxNorm", "9")
    nodes = write_nodes(
        "n.tsv", [(*named, "kidney disease"), (*mapped, ""), (*linked, ""), ("Local", "x", "")]
    )
    edges = [(*mapped, *members("lung")[0][0], "maps_to")]
    edges += [(*linked, *disease, "associated") for disease in members("heart")[0][:4]]
    done = cli(
        "embeddings",
        "extend",
        "--embeddings",
        small_embeddings,
        "--nodes",
        nodes,
        "--edges",
        write_edges("e.tsv", edges),
        "--out",
        "more",
        "--json",
    ).json
    assert (done["added"], done["unplaced"]) == (3, 1)
    old, new = read_vectors(small_embeddings), read_vectors(Path("more"))
    assert group_of(new, [named, mapped, linked]) == ["kidney", "lung", "heart"]
    np.testing.assert_array_equal(new.matrix[[new.row[code] for code in old.codes]], old.matrix)
    assert new.crosswalk["code_1"].to_pylist() == ["m"]


def test_a_code_far_down_a_chain_does_not_pass_for_the_disease(cli, small_embeddings):
    chain = [members("lung")[0][0], *(Code("Local", str(number)) for number in range(5))]
    nodes = write_nodes("n.tsv", [(*code, "bowel finding") for code in chain[1:]])
    edges = write_edges("e.tsv", [(*lower, *upper, "is_a") for upper, lower in pairwise(chain)])
    files = ("--nodes", nodes, "--edges", edges)
    cli("embeddings", "extend", "--embeddings", small_embeddings, *files, "--out", "more")
    unit = read_vectors(Path("more")).unit(chain)
    cosines = unit[1:] @ unit[0]
    assert (np.diff(cosines) < 0).all() and cosines[0] > 0.9 and cosines[-1] < 0.4


def test_tuning_writes_a_recipe_that_trains(cli, train, small_graph):
    tuned = cli(
        "embeddings",
        "tune",
        "--graph",
        small_graph,
        "--trials",
        3,
        "--max-steps",
        4,
        "--out",
        "best.toml",
        "--json",
    ).json
    assert len(tuned["trials"]) == 3 and tuned["auc"] == max(trial["auc"] for trial in tuned["trials"])
    train("--recipe", "best.toml")
    assert json.loads(Path("out/manifest.json").read_text())["settings"]["recipe"] == tuned["recipe"]


def test_default_embeddings(tmp_path, caplog):
    settings = Settings(cache_dir=tmp_path, max_steps=2)
    mapped, stray, product = Code("SNOMED", "1"), Code("SNOMED", "2"), Code("NDC", "3")
    copd, drug = Code("ICD10CM", "J44.9"), Code("RxNorm", "4")
    edges = [write_edges("e.tsv", [(*drug, "Phecode", "496", "associated")])]
    names = [(mapped, "COPD"), (stray, "Asthma"), (copd, "Another name")]
    useful = [link_table([(copd, mapped), (product, drug)], "maps_to", "site")]
    idle = link_table([(stray, Code("SNOMED", "5"))], "is_a", "site")
    sites = [
        SiteVocabulary(node_table(names[:count]), all_links([*useful, idle][:count])) for count in (1, 3)
    ]
    with caplog.at_level(logging.INFO), ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda site: default_embeddings(settings, site, edges=edges), sites)
    assert first == second and caplog.text.count("Training embeddings") == 1
    vectors = read_vectors(first)
    assert all(Code("Phecode", code) in vectors.row for code in phecodes.catalogue())
    assert [code in vectors.row for code in (mapped, drug, stray, product)] == [True, True, False, False]
    assert sorted(vectors.crosswalk["code_1"].to_pylist()) == ["3", "J44.9"]
