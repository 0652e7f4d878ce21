"""The outside of a resource: enough to tell what it is, and whether it is all there."""

from msgspec import Raw, Struct

from phenorisk.fhir_adapter.resources import Link


class _Search(Struct):
    mode: str | None = None


class _Entry(Struct, gc=False):
    search: _Search | None = None


class Parameter(Struct, rename="camel"):
    name: str
    resource: Raw = Raw()
    value_code: str | None = None
    value_string: str | None = None
    value_date: str | None = None


class Envelope(Struct, rename="camel"):
    resource_type: str
    id: str | None = None
    total: int | None = None
    link: list[Link] | None = None
    entry: list[_Entry] | None = None
    parameter: list[Parameter] | None = None

    @property
    def next_page(self) -> str | None:
        return next((link.url or "" for link in self.link or () if link.relation == "next"), None)

    @property
    def matches(self) -> int:
        return sum(not entry.search or entry.search.mode in (None, "match") for entry in self.entry or ())

    @property
    def is_whole_bundle(self) -> bool:
        """The last page of a search has no next one, but has a previous one or a larger total."""
        follows = any(link.relation in ("previous", "prev") for link in self.link or ())
        is_whole = self.next_page is None and not follows and self.matches >= (self.total or 0)
        return self.resource_type == "Bundle" and is_whole
