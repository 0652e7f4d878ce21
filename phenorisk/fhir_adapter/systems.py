"""Which vocabulary a code system URI stands for."""

import re
from collections.abc import Mapping
from functools import lru_cache

from phenorisk.vocabularies.codes import vocabulary_id

PHECODE_SYSTEM = "urn:phenorisk:phecode:1.2"

_OID = "urn:oid:2.16.840.1.113883.6."
_SID = "hl7.org/fhir/sid/"
_THO = "terminology.hl7.org/CodeSystem/"
_URIS = {
    "ICD10CM": (f"{_SID}icd-10-cm", f"{_OID}90", f"{_SID}icd-10-us", f"{_THO}icd10CM"),
    "ICD10": (f"{_SID}icd-10", f"{_OID}3", f"{_THO}icd10"),
    "ICD9CM": (f"{_SID}icd-9-cm", f"{_OID}103", f"{_OID}2", f"{_SID}icd-9-cm/diagnosis", f"{_THO}icd9cm"),
    "ICD9Proc": (f"{_OID}104", f"{_SID}icd-9-cm/procedure", "cms.gov/Medicare/Coding/ICD9"),
    "ICD10PCS": ("cms.gov/Medicare/Coding/ICD10", f"{_OID}4", f"{_SID}icd-10-pcs", f"{_THO}icd10PCS"),
    "SNOMED": ("snomed.info/sct", f"{_OID}96", "snomed.info"),
    "RxNorm": ("nlm.nih.gov/research/umls/rxnorm", f"{_OID}88"),
    "NDC": (f"{_SID}ndc", f"{_OID}69"),
    "ATC": ("whocc.no/atc", f"{_OID}73"),
    "LOINC": ("loinc.org", f"{_OID}1"),
    "CPT4": ("ama-assn.org/go/cpt", f"{_OID}12"),
    "HCPCS": (
        "cms.gov/Medicare/Coding/HCPCSReleaseCodeSets",
        f"{_OID}285",
        f"{_OID}14",
        f"{_THO}HCPCS",
        "cms.gov/Medicare/Coding/HCPCSReleaseCodeSets/Alpha-Numeric-HCPCS.html",
        "bluebutton.cms.gov/resources/codesystem/hcpcs",
    ),
    "Phecode": (PHECODE_SYSTEM,),
}
_DECORATION = re.compile(r"^(?:https?://)?(?:www\.)?(?:urn:oid:)?|\|.*|(?<=snomed\.info/sct)/.*|/+$")


@lru_cache(2**10)
def _plain(uri: str) -> str:
    """Servers differ in scheme, case and trailing slash, add versions, and even put in spaces."""
    return _DECORATION.sub("", "".join(uri.lower().split()))


_BUILT_IN = {_plain(uri): vocabulary for vocabulary, uris in _URIS.items() for uri in uris}
# These say why there is no code.
_NO_CODE = {
    _plain(f"{base}{name}")
    for base in (_THO, "hl7.org/fhir/")
    for name in ("data-absent-reason", "v3-NullFlavor", "v3/NullFlavor")
}


class Systems:
    def __init__(self, aliases: Mapping[str, str]) -> None:
        self._aliases = {
            _plain(uri): _BUILT_IN.get(_plain(name), vocabulary_id(name)) for uri, name in aliases.items()
        }

    def vocabulary(self, uri: str) -> str | None:
        """An unknown system goes by its URI, which a crosswalk can name. None if it holds no codes."""
        plain = _plain(uri)
        if plain in _NO_CODE:
            return None
        return self._aliases.get(plain) or _BUILT_IN.get(plain) or vocabulary_id(uri)

    def is_aliased(self, uri: str) -> bool:
        return _plain(uri) in self._aliases
