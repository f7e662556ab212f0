"""The text of a row's `reason`, and of the annotations about baselines."""

import math
from collections.abc import Sequence

import numpy as np

from judder.pipeline.baseline.model import MEAN, Baseline, OperatingPoint
from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.extract.indicators import (
    BANDS,
    DISPLACEMENT_VALUE,
    KURTOSIS,
    ORDER_1,
    ORDER_3,
    RMS,
    SCALED_DISPLACEMENT_VALUE,
    STANDARD_LEVEL_COUNT,
    STANDARD_VALUE_COUNT,
    VELOCITY,
    get_indicator_name,
)
from judder.pipeline.extract.observation import Features
from judder.pipeline.limits.iso import classify_displacement_zone, classify_zone
from judder.pipeline.limits.rules import Rule, RuleTable
from judder.pipeline.policy import Policy
from judder.records.literals import TrendDirection
from judder.records.results import BAND_COUNT
from judder.records.times import format_duration
from judder_models.arrays import FloatArray

_PROMINENCE_DB = 3.0  # by which a band must have risen more than the RMS to be named instead
# Of overall values, by unit.
_MAIN_LEVEL_NAMES = {
    "g": "RMS",
    "g peak": "peak",
    "mm/s": "velocity",
    "um p-p": "displacement",
    "gE": "envelope",
}
_DEFECT_PHRASES = {
    "lubrication": "poor lubrication",
    "cavitation": "cavitation",
    "gear_wear": "gear wear",
    "oil_whirl": "oil whirl",
}
_TREND_PERIODS = (
    ("a minute", 1 / 1440),
    ("an hour", 1 / 24),
    ("a day", 1.0),
    ("a week", 7.0),
    ("a month", 30.4),
    ("a year", 365.25),
)


def format_band(band: int, rate: float) -> str:
    """Return the range of the band with index `band`, such as `3.2–4.8 kHz`."""
    width = rate / 2 / BAND_COUNT
    divisor, unit = (1000, "kHz") if (band + 1) * width >= 1000 else (1, "Hz")
    low, high = (float(f"{edge * width / divisor:.3g}") for edge in (band, band + 1))
    return f"{low:g}–{high:g} {unit}"


def format_defect(fault: str) -> str:
    if fault in _DEFECT_PHRASES:
        return _DEFECT_PHRASES[fault]
    part = fault.replace("_", " ")
    return f"{'an' if part[0] in 'aeiou' else 'a'} {part} defect"


def format_absolute_reason(
    rule: Rule, value: float, reference: float, features: Features, table: RuleTable
) -> str:
    """Return why `value` exceeds the absolute `rule`. `reference` is that of `heating`."""
    watch, alarm = rule.limit.watch, rule.limit.alarm
    limit = alarm if value >= alarm or watch >= alarm else watch
    match rule.name:
        case "high_velocity":
            return f"velocity {value:.1f} mm/s, too high for any ISO class"
        case "velocity_limit":
            plant_limits = table.limits.velocity_watch, table.limits.velocity_alarm
            if (zone := classify_zone(value, table.iso_class)) and limit not in plant_limits:
                return f"velocity {value:.1f} mm/s, ISO zone {zone}"
            return f"velocity {value:.1f} mm/s, limit {limit:g}"
        case "displacement_limit" if rule.indicators[0] == DISPLACEMENT_VALUE:
            return f"displacement {value:.0f} µm peak to peak, limit {limit:g}"
        case "displacement_limit":
            scale = features.values[SCALED_DISPLACEMENT_VALUE] / features.values[DISPLACEMENT_VALUE]
            zone = classify_displacement_zone(value)
            return f"displacement {value / scale:.0f} µm peak to peak, ISO zone {zone}"
        case "rms_limit":
            return f"RMS {value:.3g} {features.unit}, limit {limit:g}"
        case "high_acceleration":
            return f"broadband acceleration {value:.1f} g RMS, which is very high"
        case "high_kurtosis":
            return f"kurtosis {value:.0f}, from very strong impacts"
        case "temperature_limit":
            return f"temperature {value:.0f} °C, limit {limit:g}"
        case "heating":
            return f"temperature {value:.0f} °C, {value - reference:.0f} above its usual"
    indicator = features.indicators[rule.indicators[0] - STANDARD_VALUE_COUNT]
    return f"{indicator.name} {value:.3g} {indicator.unit}, limit {limit:g}"


def format_relative_reason(
    rule: Rule, rises: Sequence[float], excesses: Sequence[float], prediction: Prediction
) -> str:
    """Return why the relative `rule` is exceeded, from each indicator's deviations in dB."""
    prefix, index = "", rule.indicators[0]
    match rule.name:
        case "intermittent":
            return "intermittent: many single windows are far above its normal levels"
        case "band" | "overall" | "severe":
            index = _find_risen_level(rises, excesses)
        case "defect_growth":
            prefix, index = "the defect has grown: ", _find_risen_level(rises, excesses)
            index = KURTOSIS if excesses[index] < min(excesses[KURTOSIS], _PROMINENCE_DB) else index
        case "fall":
            band = min(BANDS, key=rises.__getitem__)
            index = band if rises[band] < 2 * rises[RMS] else RMS
        case "spectrum_shape":  # a rise is named in preference to a fall
            prefix = "spectrum changed in shape: "
            index = max(BANDS, key=lambda band: max(2 * rises[band], -rises[band]))
        case "shaft":  # the largest order that has risen as much as the velocity
            min_excess = max(excesses[VELOCITY], _PROMINENCE_DB)
            orders = [i for i in range(ORDER_1, ORDER_3 + 1) if excesses[i] >= min_excess]
            index = max(orders, key=lambda i: prediction.expected[i] + rises[i], default=VELOCITY)
    expected, point = prediction.expected.item(index), prediction.baseline.point
    return prefix + _format_change(index, rises[index], expected, point)


def format_trend(direction: TrendDirection | None, rate: float | None) -> str:
    """Return the end of a reason, for a `rate` in dB a day."""
    if direction is None or rate is None:
        return ""
    if direction == "steady":
        return ", steady"
    periods = (period for period in _TREND_PERIODS if abs(rate) * period[1] >= 0.5)
    name, days = next(periods, _TREND_PERIODS[-1])
    return f", {direction} {_format_decibels(abs(rate) * days)} dB {name}"


def format_learned_baseline(baseline: Baseline, replaced_levels: FloatArray | None) -> str:
    """Describe a new baseline, and how it differs from the one that `relearn` ended."""
    noun, span = "windows" if baseline.point.window else "readings", format_duration(baseline.span)
    text = f"baseline {baseline.id} learned from {baseline.windows:,} {noun} over {span}"
    if replaced_levels is None:
        return text
    before = replaced_levels[MEAN]
    changes = baseline.levels[MEAN] - before
    indices = RMS, VELOCITY, int(np.abs(changes[:BAND_COUNT]).argmax())
    described = (
        _format_change(index, changes[index], before[index], baseline.point)
        for index in indices
        if not np.isnan(changes[index])
    )
    return f"{text}; against the old one: {', '.join(described)}"


def format_baseline_range(baseline: Baseline, policy: Policy) -> str:
    """Describe what a baseline has just been extended to."""
    slowest, fastest = baseline.reach
    if fastest - slowest < policy.speed_tolerance / 2:
        return "a new load"
    if rpm_range := baseline.rpm_range:
        return f"{rpm_range[0]:,.0f}–{rpm_range[1]:,.0f} rpm"
    return f"{math.exp(slowest):.0%}–{math.exp(fastest):.0%} of its usual speed, by its tones"


def _find_risen_level(rises: Sequence[float], excesses: Sequence[float]) -> int:
    """Return the band that is furthest above its range, or the RMS if all have risen alike."""
    band = max(BANDS, key=excesses.__getitem__)
    broadband_rise = sorted(rises[:BAND_COUNT])[(BAND_COUNT - 1) // 2]
    return band if rises[band] >= min(rises[RMS], broadband_rise) + _PROMINENCE_DB else RMS


def _format_change(index: int, change: float, expected: float, point: OperatingPoint) -> str:
    """Describe the `change` of one level from its `expected` value, both in dB."""
    moved = f"{'up' if change >= 0 else 'down'} {_format_decibels(abs(change))} dB"
    if index < BAND_COUNT:
        return f"{format_band(index, point.rate)} {moved}"
    if index >= STANDARD_LEVEL_COUNT:
        return f"{get_indicator_name(point.indicators[index - STANDARD_LEVEL_COUNT])} {moved}"
    if index == RMS:
        return f"{'RMS' if point.window else _MAIN_LEVEL_NAMES[point.unit]} {moved}"
    if index == KURTOSIS:
        name = "kurtosis" if point.window else "crest factor"
        return f"{name} {10 ** ((expected + change) / 10):.1f}, was {10 ** (expected / 10):.1f}"
    name = "velocity" if index == VELOCITY else f"{index - VELOCITY}× shaft speed"
    now = "" if point.unit == "raw" else f" to {10 ** ((expected + change) / 20):.1f} mm/s"
    return f"{name} {moved}{now}"


def _format_decibels(value: float) -> str:
    return f"{value:.0f}" if value >= 2 else f"{value:.1f}"
