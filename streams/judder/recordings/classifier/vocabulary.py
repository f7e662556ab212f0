"""The terms that headings use, as patterns for complete words in lower case."""

import re
import unicodedata
from functools import lru_cache

from judder.recordings.units import normalize_unit

VIBRATION = "acc|acce?l.*|vib.*|beschl.*|schwing.*"
TIME = (
    "t|ts|times?|timestamps?|datetime|date|datum|zeit|zeitstempel|uhrzeit|temps|tiempo|tempo|"
    "tijd|elapsed|epoch|unix|utc|ticks?|clock|时间|時間|время"
)
SPEED = "rpm|speed|spd|drehzahl|vitesse|转速"
TEMPERATURE = "temp|temperature?|température|temperatura|温度"
FREQUENCY = "f|hz|cpm|freq|frequency|frequencies|frequenz|fréquence|frecuencia|orders?|频率"
# A word before one of these, as in "pressure side" or "air compressor", is part of a location.
LOCATION = (
    "side|end|pump|bearing|motor|fan|stage|turbine|compressor|roll|shaft|frame|unit|pipe|machine|"
    "asset|gearbox|blower|mill|kiln|conveyor|generator|engine|spindle|line|rig|pumpe|lager|maschine"
)
# The units and the words of each quantity other than vibration.
_PROCESS_QUANTITIES = {
    "sound": ("m?pa|db.*", "mics?|mi[ck]ro(phone?|fon)s?|sound|audio|acoustic|spl|schall.*"),
    "force": ("k?n|lbf|kgf", "forces?|kraft|loadcell|hammer"),
    "torque": ("k?nm", "torque|drehmoment|moment"),
    "power": ("k?w", "power|leistung"),
    "current": ("m?a", "currents?|strom"),
    "pressure": ("[kh]pa|m?bar|psi", "pressure|druck|baro.*"),
    "strain": ("u(e|ε|strain)", "strain|dehnung"),
    "flow": ("l/min|m3/h", "flow|flowrate|airflow|durchfluss|wind|windspeed|anemometer"),
    "mass": ("kg", "weight|dose|dosage|gewicht"),
    "humidity": ("%rh", "humi(dity)?|feuchte"),
    "precipitation": ("mm/h", "rain|rainfall|precipitation|niederschlag"),
    "rotation": ("rad/s|deg/s|°/s|dps|deg", "gyro?|gyr[xyz]|gyroscope|azimuth|yaw|heading"),
    "magnetic field": ("ut|gauss", "magnetometer|magnetic"),
    "light": ("lux", "lux|illuminance"),
}
_MEDIUM = (
    "air|gas|water|fluid|liquid|steam|slurry|coolant|flow|wind|anemometer|belt|web|strip|sheet|"
    "wire|feed|cutting|travel|traverse|transport|vehicle"
)
_TRANSPORT_SPEED = re.compile(
    rf"\b({_MEDIUM}|line) ?(velocity|vel|speed|spd)\b|\b(velocity|speed) of (the )?({_MEDIUM})$"
)
_VIBRATION_QUALIFIERS = f"{VIBRATION}|v?rms|peak|pk|overall|radial|axial|horizontal|vertical|rpm"
_WORD = re.compile(r"[A-Z]+(?![^\WA-Z\d_])|[^\W\d_][^\WA-Z\d_]*")


@lru_cache(maxsize=4096)
def tokenize(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


def fold_name(name: str) -> str:
    """Return one spelling for names that differ only in case or spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def has_term(name: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in tokenize(name))


def detect_quantity(name: str, unit: str | None) -> str | None:
    """Return `vibration`, a process quantity or None. `unit` must not be a vibration unit."""
    if has_term(name, VIBRATION):
        return "vibration"
    subject = _remove_location(name)
    for quantity, (_, pattern) in _PROCESS_QUANTITIES.items():
        if has_term(subject, pattern):
            return quantity
    text = {"MPa": "kpa", "nm": ""}.get(unit or "", normalize_unit(unit or "").replace(".", ""))
    items = _PROCESS_QUANTITIES.items()
    return next((quantity for quantity, (units, _) in items if re.fullmatch(units, text)), None)


def is_transport_speed(name: str, unit: str | None) -> bool:
    """Return whether a column is the speed of a fluid, a belt or a feed, and not of a machine.

    In any unit but m/s, the medium must be next to the quantity: `Feed screw velocity` vibrates.
    """
    unit = normalize_unit(unit or "")
    if has_term(name, _VIBRATION_QUALIFIERS) or unit in ("rpm", "hz"):
        return False
    if unit == "m/s" and has_term(_remove_location(name), f"{SPEED}|{_MEDIUM}"):
        return True
    words = tokenize(re.sub(r"\d+", " number ", name))  # `Line 2` is a location
    return bool(_TRANSPORT_SPEED.search(" ".join(words)))


def _remove_location(name: str) -> str:
    return re.sub(rf".*\b({LOCATION})\b", "", " ".join(tokenize(name)))
