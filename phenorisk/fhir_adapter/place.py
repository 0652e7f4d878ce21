"""Where a resource was found, which decides what its references mean."""

from collections.abc import Mapping

from msgspec import Struct

from phenorisk.fhir_adapter import resources as r
from phenorisk.fhir_adapter.decoding import decode
from phenorisk.fhir_adapter.references import NO_NAME, UNKNOWN_SERVER, hashed, identifier_names, target


class Place(Struct, frozen=True, gc=False):
    server: int = UNKNOWN_SERVER
    local_name: str | None = None
    """From a fullUrl that is not the resource's id, such as a `urn:uuid:`."""
    renamed: Mapping[tuple[str, int], int] = {}
    """In a bundle with such fullUrls, the one name that stands for each resource."""

    def names(self, resource: r.Patient | r.Encounter | r.Medication) -> list[int]:
        """Everything that a reference may call it."""
        own = [hashed(name) for name in (resource.id, self.local_name) if name]
        return own + identifier_names(resource.identifier)

    def locate(self, reference: r.Reference, kind: str) -> tuple[int, int]:
        name, server = target(reference, kind)
        return self.renamed.get((kind, name), name), server or self.server

    def name_of(self, reference: r.Reference | None, kind: str) -> int:
        """Of a resource on this server: another server's Encounter/1 is not ours."""
        if not reference:
            return NO_NAME
        name, server = self.locate(reference, kind)
        return name if self.server in (server, UNKNOWN_SERVER) else NO_NAME

    def all_contained(self, holder: r.Resource) -> list[r.Resource]:
        return [found for found in map(decode, holder.contained or ()) if isinstance(found, r.Resource)]

    def contained(self, holder: r.Resource, reference: r.Reference | None) -> r.Resource | None:
        if not (holder.contained and reference and reference.reference and reference.reference[0] == "#"):
            return None
        wanted = reference.reference[1:]
        # Some servers repeat the # in the id.
        return next((one for one in self.all_contained(holder) if (one.id or "").lstrip("#") == wanted), None)
