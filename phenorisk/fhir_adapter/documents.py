"""Finding the resources in NDJSON lines, Bundles and other JSON documents."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from io import BytesIO
from urllib.parse import unquote

import msgspec

from phenorisk.fhir_adapter import resources as r
from phenorisk.fhir_adapter.decoding import FAILURES, Json, complaint, decode, decode_known
from phenorisk.fhir_adapter.place import Place
from phenorisk.fhir_adapter.problems import SHOWN, Unreadable
from phenorisk.fhir_adapter.reader import Reader
from phenorisk.fhir_adapter.references import NO_NAME, hashed, server_number, split

MAX_BUNDLE_DEPTH = 8
NEXT_PAGE = ("Bundle", "one page of several, all of which must be in the source")
REPORTED_ERROR = ("OperationOutcome", "reports an error: records may be missing")
NO_ERROR = ("OperationOutcome", "a warning or a note")
NOT_READ = "not a type that is read"
_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_manifest = msgspec.json.Decoder(r.Manifest, strict=False).decode


@dataclass
class Outcome:
    """Of a stretch of one file. Lines count from its start."""

    lines: int = 0
    resources: int = 0
    problems: list[tuple[int, str]] = field(default_factory=list)
    untyped: int = 0
    """Objects with no resourceType: harmless in a log or a manifest, but not among resources."""
    first_untyped: int = 0
    errors: int = 0
    """Reports that the server failed to give something."""
    pages: list[tuple[int, int, bool]] = field(default_factory=list)
    """Of each page of a search, its own link and its next one, or NO_NAME, and whether it has a previous."""
    manifests: list[r.Manifest] = field(default_factory=list)


class Documents:
    def __init__(
        self, reader: Reader, base: str | None, validate: Callable[[Json], None] | None = None
    ) -> None:
        self.reader = reader
        self._home = Place(server_number(base))
        self._validate = validate
        self._outcome = Outcome()
        self._line_of: Callable[[Json], int] = lambda _: self._outcome.lines

    def read_lines(self, data: bytes) -> Outcome:
        outcome = self._outcome = Outcome()
        self._line_of = lambda _: outcome.lines
        add_clinical, home, is_plain = self.reader.add_clinical, self._home, not self._validate
        number = plain = 0
        if data.isspace():
            return Outcome(lines=data.count(b"\n"))
        for number, line in enumerate(BytesIO(data), 1):
            # Nearly every line is this case. Whatever is not, or fails, goes the general way.
            try:
                if is_plain and isinstance(resource := decode_known(line), r.Clinical):
                    add_clinical(resource, line, home)
                    plain += 1
                    continue
            except FAILURES:
                pass
            if not line.isspace():
                outcome.lines = number
                self._read(line, home, 0)
        outcome.lines = number
        outcome.resources += plain
        return outcome

    def read_document(self, data: bytes) -> Outcome:
        self._outcome = Outcome()
        problems = self._outcome.problems
        # Finding a line takes a pass over the document, and only the first few problems are shown.
        self._line_of = lambda text: (
            1 + data.count(b"\n", 0, max(data.find(bytes(text)), 0)) if len(problems) < SHOWN else 1
        )
        try:
            if re.match(rb"\s*\[", data):
                for text in _array(data):
                    self._read(text, self._home, 0)
            else:
                self._add(decode(data), data, self._home, 0)
        except FAILURES as error:
            position = re.search(r"\(byte (\d+)\)", str(error))
            end = int(position[1]) if position else len(data.rstrip()) * ("truncated" in str(error))
            self._outcome.problems.append((1 + data.count(b"\n", 0, end), complaint(error)))
        return self._outcome

    def _read(self, text: Json, place: Place, depth: int, decoded: r.Known | r.Unread | None = None) -> None:
        try:
            self._add(decoded or decode(text), text, place, depth)
        except FAILURES as error:
            self._outcome.problems.append((self._line_of(text), complaint(error)))

    def _add(self, resource: r.Known | r.Unread, text: Json, place: Place, depth: int) -> None:
        if depth > MAX_BUNDLE_DEPTH:
            raise Unreadable(f"is inside more than {MAX_BUNDLE_DEPTH} bundles")
        if isinstance(resource, r.Unread) and not resource.resource_type:
            self._add_untyped(resource, text, depth)
            return
        self._outcome.resources += 1
        if self._validate:
            self._validate(text)
        match resource:
            case r.Clinical():
                self.reader.add_clinical(resource, text, place)
            case r.Patient():
                self.reader.add_patient(resource, place)
            case r.Medication():
                self.reader.add_medication(resource, text, place)
            case r.Bundle():
                self._add_bundle(resource, place, depth + 1)
            case r.OperationOutcome() if resource.failed:
                self._add_error()
            case r.OperationOutcome():
                self.reader.note(*NO_ERROR)
            case r.Unread():
                self.reader.note(resource.resource_type or "", NOT_READ)

    def _add_error(self) -> None:
        self.reader.note(*REPORTED_ERROR)
        self._outcome.errors += 1

    def _add_untyped(self, found: r.Unread, text: Json, depth: int) -> None:
        if found.transaction_time and found.output:
            self._outcome.manifests.append(_manifest(text))
        for fetched in (found.prefetch or {}).values():
            if bytes(fetched) != b"null":
                self._read(fetched, self._home, depth + 1)
        if found.prefetch is None:
            self._outcome.untyped += 1
            self._outcome.first_untyped = self._outcome.first_untyped or self._line_of(text)

    def _add_bundle(self, bundle: r.Bundle, outer: Place, depth: int) -> None:
        links = {link.relation: _page_name(link.url or "") for link in bundle.link or ()}
        if (follows := "previous" in links or "prev" in links) or "next" in links or "self" in links:
            self._outcome.pages.append((links.get("self", NO_NAME), links.get("next", NO_NAME), follows))
        if follows or "next" in links:
            self.reader.note(*NEXT_PAGE)
        renamed: dict[tuple[str, int], int] = {}
        entries = []
        for entry in bundle.entry or ():
            if entry.content:
                raise Unreadable("is a DSTU1 Bundle, and only DSTU2 to R5 are read")
            base, _, name = split(entry.full_url) if entry.full_url else (None, None, None)
            server = server_number(base) or outer.server
            if entry.response and (entry.response.status or "").startswith(("4", "5")) and not entry.request:
                self._add_error()
            elif entry.request and entry.request.method == "DELETE":
                self._add_deletion(entry, Place(server))
            elif entry.resource and (resource := self._decoded(entry.resource)):
                local_name = _local_name(resource, name, base, renamed)
                entries.append((entry.resource, Place(server, local_name, renamed), resource))
        for text, place, resource in entries:
            self._read(text, place, depth, resource)

    def _decoded(self, text: msgspec.Raw) -> r.Known | r.Unread | None:
        try:
            return decode(text)
        except FAILURES as error:
            if bytes(text) != b"null":
                self._outcome.problems.append((self._line_of(text), complaint(error)))
            return None

    def _add_deletion(self, entry: r.Entry, place: Place) -> None:
        _, kind, name = split((entry.request and entry.request.url) or "")
        if kind and name:
            self.reader.add_deletion(kind, name, (entry.response or r.Response()).last_modified, place)


def _page_name(url: str) -> int:
    """A page's own link and the link to it often differ in escapes, a slash or the order of parameters."""
    path, _, query = url.partition("?")
    return hashed("&".join([path.rstrip("/").rpartition("/")[2], *sorted(map(unquote, query.split("&")))]))


def _local_name(
    resource: r.Known | r.Unread, name: str | None, base: str | None, renamed: dict[tuple[str, int], int]
) -> str | None:
    """The entry's name where it is not the resource's id. `renamed` learns which of the two to use."""
    if not name or isinstance(resource, r.Unread) or name == resource.id:
        return None
    if base and not resource.id:
        resource.id = name
        return None
    if resource.id and isinstance(resource, r.Patient):
        renamed["Patient", hashed(name)] = hashed(resource.id)
    elif resource.id and isinstance(resource, r.Encounter | r.Medication):
        renamed[type(resource).__name__, hashed(resource.id)] = hashed(name)
    return name
