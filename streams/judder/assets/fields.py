"""The columns of an asset list, recognized by their usual headings in English and German."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_THING = "(asset|equipment|equip|eq|machine|object|technical object)"
_NUMBER = "(id|no|nr|num|number|code)"
_RATED = "((motor|driver?|rated|nominal|nom|installed|nameplate|shaft|running|operating|design) )*"
_DRIVEN = "(driven|output|pump|fan|roll)"
_PULLEY = "(pulley|sheave)( pitch)?( diameter| dia| size| pcd| od)?"
# The patterns of each field's headings, the likeliest first. A space in them may be absent.
ASSET_FIELDS = {
    "tag": (
        f"({_THING} )?tag( {_NUMBER}| name)?|kks|kennzeichen",
        f"{_THING} {_NUMBER}|(equipment|anlagen|maschinen) (nr|nummer)",
        f"{_THING}|maschine",
        "functional location|func loc|floc|technischer platz|id|code",
        f"({_THING} )?name",
    ),
    "description": (
        f"({_THING} |short |tag )?(description|descr?)( of technical object)?|label|bezeichnung|"
        "beschreibung|kurztext",
        f"({_THING} )?name|service|designation",
    ),
    "site": (f"(site|plant|facility|factory|works|werk|standort)( name| {_NUMBER})?",),
    "area": (
        "((plant|process|production|work) )?area( name| code)?|bereich",
        "(production )?line|linie|(plant )?section|department|dept|abteilung",
        "location|zone|building",
    ),
    "power": (
        f"{_RATED}power( rating)?|(nenn|motor)?leistung",
        f"{_RATED}(kw|hp|horsepower)( rating)?|(motor )?rating|motor size",
    ),
    "power_unit": ("(power|rating) (units?|uom)",),
    "mounting": (
        "(foundation|support)( type| class)?|fundament|aufstellung",
        "(mounting|mount|base)( type)?",
    ),
    "speed": (f"{_RATED}(speed|rpm)( range)?|(nenn|motor)?drehzahl",),
    "criticality": (
        f"({_THING} )?(criticality|crit)( class| rating| rank| ranking| code| level)?|kritikalitat",
        "abc( indicator| indic| ind| class| code| kennzeichen)?|critical",
        "priority|prioritat|importance",
    ),
    "iso_class": ("iso( 10816| 20816)?( 3)?( machine)? class",),
    "vanes": (
        "((number|no) of )?(impeller |pump |fan )?(vanes|blades)|(vane|blade) count|schaufeln",
    ),
    "driven": (
        "driven( machine| equipment| unit)?( type| kind)?|arbeitsmaschine",
        f"{_THING} (type|kind|category|class)|(kind|type) of (driven )?{_THING}",
        "(maschinen|anlagen) (typ|art)",
        "type|kind|category|typ|art",
    ),
    "driven_speed": (f"{_DRIVEN}( shaft)? (speed|rpm)|abtriebsdrehzahl",),
    "poles": ("((number|no) of )?(motor )?poles|(motor )?pole (count|number)|polzahl|pole",),
    "line_frequency": ("(line|mains|supply|grid) (frequency|freq|hz)|netzfrequenz|hz",),
    "inverter": ("v[fs]d|inverter|(frequenz)?umrichter|variable speed( drive)?",),
    "transmission": ("(drive|transmission|coupling)( type)?|antrieb(sart)?",),
    "ratio": (
        "((gear|gearbox|reducer|reduction|drive|transmission|speed) )*ratio|reduction|ubersetzung",
    ),
    "teeth": ("((gear|gearbox) )?(teeth|tooth counts?)|zahnezahl(en)?",),
    "pulleys": ("(pulleys|sheaves)|(pulley|sheave) (diameters|sizes)|riemenscheiben",),
    "driver_pulley": (f"(motor|driver?|driving) {_PULLEY}",),
    "driven_pulley": (f"{_DRIVEN} {_PULLEY}",),
    "belt_length": ("belt( pitch)? length|riemenlange",),
}
BEARING_FIELDS = {
    "bpfo": ("bpfo",),
    "bpfi": ("bpfi",),
    "bsf": ("bsf",),
    "ftf": ("ftf",),
    "rollers": ("((number|no) of )?(rollers|balls|rolling elements)",),
    "roller_diameter": ("(roller|ball) (diameter|dia)",),
    "pitch_diameter": ("pitch( diameter| dia)?",),
    "contact_angle": ("contact angle",),
    "designation": (f"(bearings?|brg|lager)?( type| model| designation| {_NUMBER}| typ)?",),
}
_BEARING_OWNER = re.compile(r"\b(motor|pump|fan|roll|driven|gearbox (in|out)put)\b")
_BEARING_END = re.compile(
    r"\b(non drive (end|side)|(opposite )?drive (end|side)|n?de|ode|inboard|outboard|ib|ob|front|"
    r"rear|back|tending side|ds|ts|as|bs|[1-9])\b"
)
_ABBREVIATION = re.compile(r"\b([no]?de|[io]b|[abdt]s)\b")
_UNIT = re.compile(
    r"[(\[]([^)\]]*)[)\]]|"
    r"(?<=\w)\W+(?:in\W+)?(kw|mw|w|hp|ps|cv|rpm|[1u]/min|[mc]m|in(?:ch(?:es)?)?)\W*$"
)
_BEARING_UNIT = re.compile(
    r"[(\[]([mc]m|in(ch(es)?)?|deg|°|orders?|x)[)\]]|\b(in )?([mc]m|in(ch(es)?)?)$"
)
_MAX_HEADING_LENGTH = 100


class BearingPosition(NamedTuple):
    """The position in a heading such as `Motor DE bearing`. Either part may be empty."""

    owner: str
    end: str


@dataclass
class ColumnMap:
    """The index of each field's column."""

    fields: dict[str, int] = field(default_factory=dict)
    bearings: dict[BearingPosition, dict[str, int]] = field(default_factory=dict)

    @property
    def used_indices(self) -> set[int]:
        groups = self.fields, *self.bearings.values()
        return {index for indices in groups for index in indices.values()}


def map_columns(headings: Sequence[str], overrides: Mapping[str, str]) -> ColumnMap:
    """Recognize `headings`. `overrides` gives a field's heading, or "" to ignore the field."""
    columns = ColumnMap()
    for key, heading in overrides.items():
        index = find_column(headings, heading) if heading else None
        if index is not None and key == "bearings":
            columns.bearings[BearingPosition("", "")] = {"designation": index}
        elif index is not None:
            columns.fields[key] = index
    names, used_indices = [split_heading(heading)[0] for heading in headings], columns.used_indices
    for key, patterns in ASSET_FIELDS.items():
        candidates = (
            index
            for pattern in patterns
            for index, name in enumerate(names)
            if index not in used_indices and _is_match(pattern, name)
        )
        if key not in overrides and (index := next(candidates, None)) is not None:
            columns.fields[key] = index
            used_indices.add(index)
    for index, heading in enumerate(headings) if "bearings" not in overrides else ():
        if index not in used_indices and (parts := _parse_bearing_heading(heading)):
            columns.bearings.setdefault(parts[0], {}).setdefault(parts[1], index)
    return columns


def find_column(headings: Sequence[str], heading: str) -> int | None:
    """Return the index of `heading`, ignoring case, accents and punctuation."""
    normalized = list(map(_normalize, headings))
    return normalized.index(_normalize(heading)) if _normalize(heading) in normalized else None


def split_heading(heading: str) -> tuple[str, str]:
    """Split a heading into its name and its unit: `Rated Power [kW]` → (`rated power`, `kw`)."""
    text = heading[:_MAX_HEADING_LENGTH].casefold().replace("_", " ").replace("#", " no ")
    unit = _UNIT.search(text)
    name = _normalize(_UNIT.sub(" ", text))
    # In "Motor kW" and "Fan rpm", the unit is part of the name.
    if unit and unit[2] and _is_match(f"{_RATED}|{_DRIVEN} ", f"{name} "):
        name = f"{name} {unit[2]}"
    if unit and (unit_text := (unit[1] or unit[2] or "").replace(" ", "")):
        return name, unit_text
    power_unit = re.search(r"\b(kw|hp|horsepower)\b", name)
    return name, power_unit[1] if power_unit else ""


def _parse_bearing_heading(heading: str) -> tuple[BearingPosition, str] | None:
    """Return the position and the key in a heading: `DE bearing BPFO` → (("", `DE`), `bpfo`)."""
    text = _normalize(_BEARING_UNIT.sub("", heading[:_MAX_HEADING_LENGTH].casefold()))
    owner = _BEARING_OWNER.search(text)
    text = _BEARING_OWNER.sub("", text, count=1)
    end = " ".join(match[0] for match in _BEARING_END.finditer(text))
    text = " ".join(_BEARING_END.sub("", text).split())
    for key, (pattern,) in BEARING_FIELDS.items():
        is_named = key != "designation" or re.search("bearing|brg|lager", text)
        if is_named and _is_match(f"(bearing |brg )?({pattern})", text):
            end = _ABBREVIATION.sub(lambda match: match[0].upper(), end)
            return BearingPosition(owner[0] if owner else "", end), key
    return None


def _is_match(pattern: str, name: str) -> bool:
    return bool(name and re.fullmatch(pattern.replace(" ", " ?"), name))


def _normalize(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold())
    return " ".join(re.sub(r"[\W_]+", " ", re.sub("[\u0300-\u036f]", "", letters)).split())
