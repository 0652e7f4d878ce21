"""Both name encoders. The sentence encoder is a tiny untrained one, in a folder."""

from pathlib import Path

import numpy as np
import torch

from phenorisk.embeddings.names import NgramEncoder, SentenceEncoder
from phenorisk.vocabularies import phecodes


def test_ngrams_place_unseen_spellings():
    encoder = NgramEncoder.fit([entry.name for entry in phecodes.catalogue().values()])
    query, near, far = encoder.encode(["Hypertensives", "essential hypertension", "fracture of foot"])
    assert query @ near > query @ far + 0.3


def test_an_encoder_in_a_folder(cli, small_graph, tmp_path, monkeypatch):
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "heart", "lung", "disease"]
    BertTokenizer(vocab={word: number for number, word in enumerate(words)}).save_pretrained("encoder")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained("encoder")
    options = ("--graph", small_graph, "--out", "out", "--max-steps", 1, "--name-encoder", "encoder")
    trained = cli("embeddings", "train", *options)
    assert trained.code == 0 and "Downloading" not in trained.err and Path("out/vectors.parquet").exists()

    encoder = SentenceEncoder("encoder", tmp_path / "cache", torch.device("cpu"))
    names = ["heart disease heart", "lung", "heart"]
    together = encoder.encode(names)
    np.testing.assert_allclose(together, np.vstack([encoder.encode([name]) for name in names]), atol=0.02)
    monkeypatch.delattr(SentenceEncoder, "_load")
    np.testing.assert_array_equal(encoder.encode(names), together)
