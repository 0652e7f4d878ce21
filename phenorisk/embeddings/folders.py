"""Graph and embeddings folders: written whole or not at all, and checked against their manifest."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from phenorisk import __version__
from phenorisk.errors import InputError
from phenorisk.vocabularies.vectors import FORMAT_VERSION, MANIFEST_FILE, sha256


def check_replaceable(out: Path, kind: str) -> None:
    """Refuses a folder that holds anything but an earlier result of the same kind."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    try:
        manifest = json.loads((out / MANIFEST_FILE).read_bytes())
        ours = manifest["kind"] == kind
        others = {file.name for file in out.iterdir()}.difference(manifest["checksums"], [MANIFEST_FILE])
    except (OSError, ValueError, KeyError, TypeError):
        ours, others = False, set()
    if not ours:
        raise InputError(f"{out} exists and is not a folder of {kind} files. Give a new or empty --out.")
    if others:
        raise InputError(
            f"{out} also holds {min(others)}, which would be lost. Move it, or give a new --out."
        )


@contextmanager
def _scratch_beside(out: Path) -> Iterator[Path]:
    """On the same file system, so that what is made there can take the place of `out` in one step."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
            yield Path(scratch)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror or error}.") from None


def check_writable(out: Path) -> None:
    """For use before long work."""
    with _scratch_beside(out.resolve()):
        pass


def write_file(out: Path, content: bytes) -> None:
    with _scratch_beside(out) as scratch:
        (scratch / "draft").write_bytes(content)
        (scratch / "draft").replace(out)


@contextmanager
def published(out: Path, kind: str, manifest: Mapping[str, Any]) -> Iterator[Path]:
    """Yields a folder to fill, which then takes the place of `out`."""
    check_replaceable(out, kind)
    out = out.resolve()
    with _scratch_beside(out) as scratch:
        draft, earlier = scratch / "draft", scratch / "earlier"
        draft.mkdir()
        yield draft
        header = {"format_version": FORMAT_VERSION, "kind": kind, "phenorisk": __version__}
        checksums = {file.name: sha256(file) for file in sorted(draft.iterdir())}
        text = json.dumps(header | dict(manifest) | {"checksums": checksums}, indent=2)
        (draft / MANIFEST_FILE).write_text(text + "\n", "utf-8")
        try:
            if out.exists():
                out.rename(earlier)
            draft.rename(out)
        finally:
            if earlier.exists() and not out.exists():
                earlier.rename(out)


def read_manifest(folder: Path, *files: str, remedy: str) -> dict[str, Any]:
    """The manifest, once the named files are seen to match it."""
    file = folder / MANIFEST_FILE
    try:
        manifest: dict[str, Any] = json.loads(file.read_bytes())
        newer = manifest["format_version"] > FORMAT_VERSION
        checksums = {} if newer else dict(manifest["checksums"])
    except OSError:
        raise InputError(f"{folder} has no {MANIFEST_FILE}. {remedy}") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} is not a phenorisk manifest.") from None
    if newer:
        raise InputError(
            f"{file} has the newer format version {manifest['format_version']}. Upgrade phenorisk."
        )
    for name in files:
        if name not in checksums or not (folder / name).is_file():
            raise InputError(f"{folder} has no {name}. {remedy}")
        if sha256(folder / name) != checksums[name]:
            raise InputError(f"{folder / name} has the wrong checksum. Copy or build the folder again.")
    return manifest
