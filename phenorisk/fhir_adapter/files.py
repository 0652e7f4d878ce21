"""Files, folders, zips and gzip, cut into blocks that can be read apart. Nothing is unpacked to disk."""

import codecs
import gzip
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast

from phenorisk.errors import InputError
from phenorisk.fhir_adapter.resources import RECORD_TYPES

# Small enough to stay in the processor's cache between being read and being decoded.
BLOCK_BYTES = 2**19
MAX_DOCUMENT_BYTES = 2**29
"""For one line, or one file that is not NDJSON."""
MAX_ZIP_DEPTH = 3
# Real exports compress 10 to 40 times.
MAX_EXPANSION = 500
_FREE_EXPANSION = 2**25
_LINE_SUFFIXES = {".ndjson", ".jsonl"}
_JSON_SUFFIXES = {".json", *_LINE_SUFFIXES}
_OTHER_ARCHIVES = {".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar"}
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_HEAD_BYTES = 2**16
_JSON_START = re.compile(rb"(\[\s*)?\{")
_UTF16_JSON_START = re.compile(rb"(\xff\xfe|\xfe\xff\0)[\[{]")
_NOT_FOR_RECORDS = re.compile(r"error|outcome|deleted|(?<![a-z])log", re.IGNORECASE)


@dataclass(frozen=True)
class Span:
    """Whole lines of a plain file. A worker reads them itself, which is quicker than being sent them."""

    path: Path
    start: int
    length: int

    def __len__(self) -> int:
        return self.length

    def __bytes__(self) -> bytes:
        with _reading(str(self.path)), self.path.open("rb", buffering=0) as file:
            file.seek(self.start)
            data = file.read(self.length)
        if len(data) < self.length:
            raise InputError(f"{self.path} changed while it was being read.")
        return data


@dataclass(frozen=True)
class Block:
    file: str
    content: bytes | Span
    is_lines: bool


@dataclass
class _Allowance:
    """What one file on disk may unpack to, through however many layers, for as far as it has been read."""

    file: Path
    position: Callable[[], int]
    reached: int = 0
    spent: int = 0

    def spend(self, size: int) -> None:
        self.require(size)
        self.spent += size

    def require(self, size: int) -> None:
        self.reached = max(self.reached, self.position())
        if self.spent + size > _FREE_EXPANSION + MAX_EXPANSION * self.reached:
            raise InputError(
                f"{self.file} unpacks to over {MAX_EXPANSION} times its size, which no real export does. "
                "If it is one, unpack it and give the folder."
            )


def list_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    found, seen = [], set()
    for folder, below, names in os.walk(path, onerror=refuse, followlinks=True):
        is_new = (real := Path(folder).resolve()) not in seen
        seen.add(real)
        below[:] = [name for name in below if is_new and not _is_clutter(name)]
        found += [Path(folder, name) for name in names if is_new and not _is_clutter(name)]
    return sorted(found)


def unpacked_size(files: list[Path]) -> int:
    """An estimate, for sizing the work."""
    sizes = []
    for file in files:
        with _reading(str(file)):
            sizes.append(file.stat().st_size * (15 if file.suffix.lower() in (".gz", ".zip") else 1))
    return sum(sizes)


def blocks(file: Path, pass_over: Callable[[str, bool], None]) -> Iterator[Block]:
    """`pass_over` is given each file that has nothing to read, and whether it is empty."""
    with _reading(str(file)):
        if not file.is_file():
            raise InputError(f"{file} is not a regular file.")
        with file.open("rb") as stream:
            yield from _Unpacker(_Allowance(file, stream.tell), pass_over).blocks(stream, str(file), 0)


def is_meant_for_records(file: str, is_empty: bool) -> bool:
    """Of a file that holds none: whether it looks like what a failed download leaves."""
    name = PurePosixPath(file.removesuffix(".gz"))
    is_json = name.suffix.lower() in _JSON_SUFFIXES
    if _NOT_FOR_RECORDS.search(name.name) or not (is_json or name.suffix[1:].isdigit() or not name.suffix):
        return False
    return (is_empty and is_json) or any(kind in name.name for kind in RECORD_TYPES)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, UnicodeError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile):
        raise InputError(f"{name} is cut short or damaged. Copy or export it again.") from None
    except NotImplementedError:
        raise InputError(f"{name} is compressed in a way that cannot be read. Unpack it first.") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or 'it is damaged'}.") from None


@dataclass(frozen=True)
class _Unpacker:
    allowance: _Allowance
    pass_over: Callable[[str, bool], None]

    def blocks(self, stream: IO[bytes], name: str, depth: int) -> Iterator[Block]:
        """Goes by content, since exports come with any names, or none."""
        head = stream.read(_HEAD_BYTES)
        stream.seek(0)
        suffixes = {suffix.lower() for suffix in PurePosixPath(name).suffixes[-2:]}
        if head.startswith((_GZIP, _ZIP)) and depth > MAX_ZIP_DEPTH:
            raise InputError(f"{name} is inside more than {MAX_ZIP_DEPTH} archives.")
        text = head.removeprefix(codecs.BOM_UTF8).lstrip()
        if not text and len(head) < _HEAD_BYTES:
            self.pass_over(name, True)
        elif _UTF16_JSON_START.match(head):
            raise InputError(f"{name} is UTF-16. Save it as UTF-8, which FHIR requires.")
        elif head.startswith(_GZIP):
            with gzip.open(stream) as unpacked:
                yield from self.blocks(cast(IO[bytes], unpacked), name, depth + 1)
        elif head.startswith(_ZIP):
            yield from self._members(stream, name, depth)
        elif _JSON_START.match(text) or suffixes & _JSON_SUFFIXES:
            stream.seek(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
            yield from self._json(stream, name, depth, _is_lines(text, bool(suffixes & _LINE_SUFFIXES)))
        elif text.startswith(b"<") and b'xmlns="http://hl7.org/fhir"' in text:
            raise InputError(f"{name} is FHIR in XML. Export it as JSON or NDJSON.")
        elif suffixes & {*_OTHER_ARCHIVES, ".zip", ".gz"}:
            raise InputError(
                f"{name} is not a zip, or gzipped JSON. Unpack it, or move it out of the source."
            )
        else:
            self.pass_over(name, False)

    def _members(self, stream: IO[bytes], name: str, depth: int) -> Iterator[Block]:
        with zipfile.ZipFile(stream) as archive:
            members = [
                member
                for member in archive.infolist()
                if not member.is_dir() and not any(map(_is_clutter, PurePosixPath(member.filename).parts))
            ]
            if any(member.flag_bits & 1 for member in members):
                raise InputError(f"{name} is encrypted. Unpack it, and give the folder.")
            self.allowance.require(sum(member.file_size for member in members))
            for member in members:
                inner = f"{name}/{member.filename}"
                with _reading(inner), archive.open(member) as unpacked:
                    yield from self.blocks(unpacked, inner, depth + 1)

    def _json(self, stream: IO[bytes], name: str, depth: int, is_lines: bool) -> Iterator[Block]:
        if not is_lines:
            yield Block(name, self._read(stream.read, name, b"", lambda _: False), False)
        elif depth:
            yield from self._lines(stream, name)
        else:
            size = self.allowance.file.stat().st_size
            while (start := stream.tell()) < size:
                stream.seek(min(start + BLOCK_BYTES, size))
                self._rest_of_line(stream, name, b"")
                yield Block(name, Span(self.allowance.file, start, stream.tell() - start), True)

    def _lines(self, stream: IO[bytes], name: str) -> Iterator[Block]:
        lines = 0
        while True:
            parts: list[bytes] = []
            try:
                # In small steps, so that the line at which a file breaks off is known.
                while len(parts) < BLOCK_BYTES // _HEAD_BYTES and (part := stream.read(_HEAD_BYTES)):
                    parts.append(part)
                data = self._rest_of_line(stream, name, b"".join(parts))
            except EOFError:
                lines += sum(part.count(b"\n") for part in parts)
                raise InputError(
                    f"{name} is cut short after line {lines:,}. Copy or export it again."
                ) from None
            if not data:
                return
            lines += data.count(b"\n")
            yield Block(name, data, True)

    def _rest_of_line(self, stream: IO[bytes], name: str, start: bytes) -> bytes:
        return self._read(stream.readline, name, start, lambda part: part.endswith(b"\n"))

    def _read(
        self, read: Callable[[int], bytes], name: str, start: bytes, ends: Callable[[bytes], bool]
    ) -> bytes:
        parts, size = [start], 0
        self.allowance.spend(len(start))
        while not ends(parts[-1]) and (part := read(BLOCK_BYTES)):
            parts.append(part)
            self.allowance.spend(len(part))
            if (size := size + len(part)) > MAX_DOCUMENT_BYTES:
                raise InputError(
                    f"{name} has a line or document of over {MAX_DOCUMENT_BYTES >> 20} MiB. Export it as "
                    "NDJSON, with one resource to a line."
                )
        return b"".join(parts)


def _is_lines(text: bytes, named_so: bool) -> bool:
    first, newline, rest = text.partition(b"\n")
    first = first.rstrip()
    if first == b"{" or first.startswith(b"["):
        return False
    return named_so or not newline or (first.endswith(b"}") and rest.lstrip()[:1] in (b"{", b""))
