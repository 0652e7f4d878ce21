"""Vectors for the names of codes: from a sentence encoder, or from n-grams where there is none."""

import hashlib
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from phenorisk.embeddings.devices import mixed_precision
from phenorisk.embeddings.folders import write_file
from phenorisk.embeddings.graph import Graph, Matrix, unit_rows
from phenorisk.embeddings.plan import NO_ENCODER, encoder_stamps
from phenorisk.errors import InputError
from phenorisk.progress import track

_BUCKETS = 2**14
_NGRAM_WIDTH = 256
_NAMES_TO_FIT = 20_000
_CHUNK = 2_048
# A vocabulary with few codes is centred mostly on the mean of all names.
_CENTRING_PRIOR = 20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NgramEncoder:
    """Latent semantic analysis of words and their character n-grams. Needs no download."""

    rarity: Matrix
    basis: Matrix

    @classmethod
    def fit(cls, names: Sequence[str]) -> Self:
        counts = _ngram_counts(names[:: len(names) // _NAMES_TO_FIT + 1])
        rarity = np.log((counts.shape[0] + 1) / (np.bincount(counts.indices, minlength=_BUCKETS) + 1)) + 1
        weighted = normalize(counts.multiply(rarity.astype(np.float32)).tocsr())
        _, strength, axes = randomized_svd(weighted, _NGRAM_WIDTH, n_iter=1, random_state=0)
        # Partly whitened, or boilerplate such as "unspecified" would outweigh the rest.
        basis = axes.T / np.sqrt(np.maximum(strength, 1))
        return cls(rarity.astype(np.float32), np.ascontiguousarray(basis, np.float32))

    def encode(self, names: Sequence[str]) -> Matrix:
        return unit_rows(_ngram_counts(names) @ (self.rarity[:, None] * self.basis))


def _ngram_counts(names: Sequence[str]) -> Any:
    """Each distinct word is split once."""
    words = CountVectorizer(analyzer=lambda name: re.findall(r"\w+", name.casefold()) or ["_"], binary=True)
    in_name = words.fit_transform(names).astype(np.float32)
    grams = HashingVectorizer(
        analyzer="char_wb", ngram_range=(4, 5), n_features=_BUCKETS, alternate_sign=False, dtype=np.float32
    )
    return in_name @ grams.transform(words.get_feature_names_out())


@dataclass(frozen=True)
class SentenceEncoder:
    """A sentence-transformers model, by its hub name or its folder."""

    model: str
    cache_dir: Path
    device: torch.device

    def encode(self, names: Sequence[str]) -> Matrix:
        key = hashlib.sha256(repr((self.model, encoder_stamps(self.model), list(names))).encode()).hexdigest()
        file = self.cache_dir / "names" / f"{key[:32]}.safetensors"
        try:
            return unit_rows(load_file(file)["names"].astype(np.float32))
        except (OSError, SafetensorError):
            encoded = self._encode(names).astype(np.float16)
        try:
            write_file(file, save({"names": encoded}))
        except InputError as error:
            log.warning("Name vectors are not cached. %s", error)
        return unit_rows(encoded.astype(np.float32))

    def _encode(self, names: Sequence[str]) -> Matrix:
        model = self._load()
        # Names of like length share a batch, so little is spent on padding.
        order = np.argsort([len(name) for name in names], kind="stable")
        with mixed_precision(self.device):
            parts = [
                model.encode(
                    [names[row] for row in order[start : start + _CHUNK]],
                    batch_size=128,
                    show_progress_bar=False,
                )
                for start in track(range(0, len(names), _CHUNK), "Encoding names")
            ]
        return unit_rows(np.concatenate(parts))[np.argsort(order)]

    def _load(self) -> Any:
        # Or the hub's client calls home even for a model in a folder.
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()  # type: ignore[no-untyped-call]
        for local in (True, False):
            if not local:
                log.info(
                    "Downloading the name encoder %s. Set name_encoder to none to do without.", self.model
                )
            try:
                return SentenceTransformer(
                    self.model,
                    device=str(self.device),
                    local_files_only=local,
                    model_kwargs={"use_safetensors": True},
                )
            except Exception as error:  # The hub's client raises many kinds.
                cause = type(error).__name__
                if Path(self.model).exists() or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", self.model):
                    break
        raise InputError(
            f"Cannot load the name encoder {self.model} ({cause}). Set name_encoder to a hub name, to a "
            "folder that holds a sentence-transformers model as safetensors, or to none."
        )


NameEncoder = NgramEncoder | SentenceEncoder


def names_to_encode(graph: Graph) -> list[str]:
    """Blank for ICD-10-CM codes past the first decimal that only add a side or an encounter to injuries."""
    return [
        "" if code.vocabulary == "ICD10CM" and len(code.code) > 5 and code.code[0] in "MSTVWXY" else name
        for code, name in zip(graph.codes, graph.nodes["name"].to_pylist(), strict=True)
    ]


def encoder_for(setting: str, graph: Graph, cache_dir: Path, device: torch.device) -> NameEncoder:
    if setting.lower() != NO_ENCODER:
        return SentenceEncoder(setting, cache_dir, device)
    return NgramEncoder.fit(sorted(set(names_to_encode(graph))))


def name_vectors(graph: Graph, encoder: NameEncoder) -> Matrix:
    """A unit vector per node, centred per vocabulary so that house style drops out. Zero for no name."""
    names = names_to_encode(graph)
    texts = sorted(set(names))
    position = {name: row for row, name in enumerate(texts)}
    vectors = encoder.encode(texts)[[position[name] for name in names]]
    named = np.array([bool(name) for name in names])
    vectors[~named] = 0
    overall = vectors.sum(0) / max(named.sum(), 1)
    for vocabulary in np.unique(graph.vocabulary):
        rows = named & (graph.vocabulary == vocabulary)
        centre = (vectors[rows].sum(0) + _CENTRING_PRIOR * overall) / (rows.sum() + _CENTRING_PRIOR)
        vectors[rows] = unit_rows(vectors[rows] - centre)
    return vectors
