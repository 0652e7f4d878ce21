"""What is kept of one Patient resource."""

from msgspec import Struct

from phenorisk.fhir_adapter import resources as r
from phenorisk.fhir_adapter.dates import DATE_LENGTH, first_day, last_day
from phenorisk.fhir_adapter.place import Place
from phenorisk.fhir_adapter.references import NO_NAME, identifier_names
from phenorisk.records.layout import NEVER, Sex

_SEXES = {"male": Sex.MALE, "m": Sex.MALE, "female": Sex.FEMALE, "f": Sex.FEMALE}
# The OMB categories of US Core, in the words that the OMOP adapter uses.
_RACES = {
    "1002-5": "American Indian or Alaska Native",
    "2028-9": "Asian",
    "2054-5": "Black or African American",
    "2076-8": "Native Hawaiian or Other Pacific Islander",
    "2106-3": "White",
    "2131-1": "Other",
}
_ETHNICITIES = {"2135-2": "Hispanic or Latino", "2186-5": "Not Hispanic or Latino"}


class PatientCopy(Struct, frozen=True, gc=False, array_like=True):
    id: str
    server: int
    version: int
    updated: float
    names: tuple[int, ...] = ()
    identifiers: tuple[int, ...] = ()
    sex: Sex = Sex.UNKNOWN
    birth: int = NEVER
    partial_birth: bool = False
    death: int = NEVER
    """UNDATED for someone who is dead, with no date."""
    race: str | None = None
    ethnicity: str | None = None
    replaced_by: int = NO_NAME
    replaces: tuple[int, ...] = ()
    deleted: bool = False


def patient_copy(patient: r.Patient, id_: str, place: Place, version: int, updated: float) -> PatientCopy:
    dead = patient.deceased_boolean or patient.deceased_date_time
    survivor = next(
        (link.other for link in patient.link or () if link.type in ("replaced-by", "replace")), None
    )
    replaced_by = place.name_of(survivor, "Patient")
    # By id alone, since a survivor often carries the identifiers of the Patients that it replaced.
    earlier = (link.other for link in patient.link or () if link.type == "replaces")
    replaces = {place.name_of(other, "Patient") for other in earlier if other and other.reference}
    # A search for an identifier may leave out its system.
    any_system = (r.Identifier(value=one.value) for one in patient.identifier or ())
    return PatientCopy(
        id_,
        place.server,
        version,
        updated,
        names=(*place.names(patient), *identifier_names(any_system)),
        identifiers=tuple(identifier_names(patient.identifier)),
        sex=_sex(patient),
        birth=first_day(patient.birth_date) if patient.birth_date else NEVER,
        partial_birth=0 < len(patient.birth_date or "") < DATE_LENGTH,
        death=last_day(patient.deceased_date_time) if dead else NEVER,
        race=_category(patient, "us-core-race", _RACES),
        ethnicity=_category(patient, "us-core-ethnicity", _ETHNICITIES),
        replaced_by=replaced_by,
        replaces=tuple(sorted(replaces - {NO_NAME, replaced_by, *place.names(patient)})),
    )


def _extension(patient: r.Patient, name: str) -> r.Extension:
    return next(
        (one for one in patient.extension or () if (one.url or "").endswith(f"/{name}")), r.Extension()
    )


def _sex(patient: r.Patient) -> Sex:
    """Sex decides who can have a phenotype, so the sex at birth comes before the administrative gender."""
    recorded = (_extension(patient, "us-core-birthsex").value_code, patient.gender)
    words = ((word or "").strip().lower() for word in recorded)
    return next((_SEXES[word] for word in words if word in _SEXES), Sex.UNKNOWN)


def _category(patient: r.Patient, extension: str, names: dict[str, str]) -> str | None:
    codes = (
        part.value_coding.code for part in _extension(patient, extension).extension or () if part.value_coding
    )
    found = {names[code] for code in codes if code in names}
    return "Other" if len(found) > 1 else next(iter(found), None)
