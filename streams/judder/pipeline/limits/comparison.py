"""The compiled comparison of a record's levels with its baseline.

`record` is a `STEP_INPUT`, `track` a `TRACK_HISTORY`, `summary` a `SUMMARY`, and `policy` the
policy's numbers. All levels are in dB.
"""

from typing import Any

import numpy as np
from numba import njit

from judder.pipeline.baseline.model import BAND_PAIR_COUNT, LOWER_EXTENT, UPPER_EXTENT
from judder.pipeline.extract.indicators import (
    KURTOSIS,
    MIN_SEGMENT_RMS,
    ORDER_1,
    ORDER_3,
    STANDARD_LEVEL_COUNT,
    TONALITY,
    VELOCITY,
)
from judder.pipeline.limits.grading import ALARM, OK
from judder.pipeline.limits.rules import Comparison
from judder.pipeline.persistence.smoothing import (
    compute_lower_median,
    compute_smoothing_factor,
    push_value,
)
from judder.records.results import BAND_COUNT
from judder.records.times import DAY
from judder_models.arrays import FloatArray

# The rows of `deviations`, which has one column for each indicator. Each is a median of the last
# records. An indicator that was not measured has a rise of 0, and -inf in the other rows.
RISE = 0  # above the expected level
EXCESS = 1  # above the upper edge of the normal range
SHORTFALL = 2  # below its lower edge

# What the deviations show together.
SUMMARY = np.dtype(
    [
        ("has_bands", "?"),
        ("broadband_rise", "f8"),  # of the median band, or 0 without bands
        ("broadband_excess", "f8"),
        ("max_excess", "f8"),  # of any amplitude, and at least 0
        ("max_rise", "f8"),  # of the bands, the RMS and the kurtosis
        ("max_band_change", "f8"),  # in either direction, beyond what was accepted
        ("record_excess", "f8"),  # the largest in this record alone, with no median
        ("danger_ratio", "f8"),
        ("is_high_frequency_step", "?"),  # of all power above `high_frequency` together
        ("is_external", "?"),  # the change is attributed to a neighbour, a load or the speed
        ("is_speed_unverified", "?"),  # in the records that the medians cover
        ("is_knocking", "?"),  # most of the records that the medians cover had a knock
    ],
    align=True,
)


@njit(cache=True, nogil=True)
def compare_levels(
    measured: FloatArray,
    expected: FloatArray,
    extents: FloatArray,
    indicators: Any,
    track: Any,
    window: int,
    record: Any,
    policy: Any,
    deviations: FloatArray,
    summary: Any,
) -> None:
    """Add a record to the history of its `indicators`, and fill `deviations` and `summary`.

    `extents` is `Baseline.levels`. Medians cover the last `window` records.
    """
    scratch, count = np.empty(BAND_COUNT), len(measured)
    for index in range(STANDARD_LEVEL_COUNT if record.skips_components else count):
        rise = measured[index] - expected[index]
        if record.is_speed_varying and index < BAND_COUNT:
            rise = _discount_moved_tone(index, rise, measured, expected, extents)
        rise -= min(max(rise, -record.uncertainty), record.uncertainty)
        push_value(indicators[index].recent, rise)
    push_value(track.recent_danger_ratios, record.danger_ratio)
    push_value(track.recent_knocks, 1.0 if record.has_knock else 0.0)
    push_value(track.recent_unverified_tones, record.unverified_tone)
    track.comparison_count += 1
    summary.is_knocking = track.recent_knocks[:window].sum() > window // 2

    margin = record.sampling_margin
    if record.immaturity:
        shared_change = _measure_shared_change(indicators, window, scratch)
        broadband_margin = min(shared_change, policy.unseen_broadband_margin_db)
        margin += _get_load_margin(record, policy) + record.immaturity * broadband_margin

    summary.record_excess = -np.inf
    for index in range(count):
        history = indicators[index]
        rise = np.nan
        if index != MIN_SEGMENT_RMS and index != TONALITY:  # only the gate uses these
            rise = compute_lower_median(history.recent, window, scratch)
        is_measured = not np.isnan(rise)
        upper_edge = extents[UPPER_EXTENT, index] + history.accepted_rise + margin
        lower_edge = extents[LOWER_EXTENT, index] + history.accepted_fall + margin
        deviations[RISE, index] = rise if is_measured else 0.0
        deviations[EXCESS, index] = rise - upper_edge if is_measured else -np.inf
        deviations[SHORTFALL, index] = -rise - lower_edge if is_measured else -np.inf
        if index <= VELOCITY and history.recent[0] - upper_edge > summary.record_excess:
            summary.record_excess = history.recent[0] - upper_edge

    rises, excesses = deviations[RISE], deviations[EXCESS]
    broadband_excess = compute_lower_median(excesses, BAND_COUNT, scratch)
    summary.has_bands = not np.isnan(broadband_excess)
    summary.broadband_excess = broadband_excess if summary.has_bands else 0.0
    summary.broadband_rise = compute_lower_median(rises, BAND_COUNT, scratch)
    summary.max_excess, summary.max_rise, summary.max_band_change = 0.0, -np.inf, 0.0
    for index in range(ORDER_3 + 1):
        if index != KURTOSIS:
            summary.max_excess = max(summary.max_excess, excesses[index])
        if index <= KURTOSIS:
            summary.max_rise = max(summary.max_rise, rises[index])
        if index < BAND_COUNT:
            history = indicators[index]
            change = max(
                rises[index] - history.accepted_rise, -rises[index] - history.accepted_fall
            )
            summary.max_band_change = max(summary.max_band_change, change)
    danger_ratio = compute_lower_median(track.recent_danger_ratios, window, scratch)
    summary.danger_ratio = danger_ratio
    _classify_change(expected, deviations, track, window, record, policy, summary)

    is_isolated = summary.record_excess >= policy.band_alarm * record.factor > summary.max_excess
    if is_isolated or track.intermittent_fraction:
        weight = compute_smoothing_factor(
            record.duration, policy.intermittent_record_count, policy.intermittent_time
        )
        track.intermittent_fraction += weight * (is_isolated - track.intermittent_fraction)


@njit(cache=True, nogil=True)
def _measure_shared_change(indicators: Any, window: int, scratch: FloatArray) -> float:
    """Return by how much both the lowest and the median band have changed, or 0 without bands."""
    changes = np.empty(BAND_COUNT)
    for band in range(BAND_COUNT):
        changes[band] = abs(compute_lower_median(indicators[band].recent, window, scratch))
    if np.isnan(changes[0]):
        return 0.0
    return float(min(changes[0], compute_lower_median(changes, BAND_COUNT, scratch)))


@njit(cache=True, nogil=True)
def _discount_moved_tone(
    band: int, rise: float, measured: FloatArray, expected: FloatArray, extents: FloatArray
) -> float:
    """Limit a band's rise or fall to that of its sums with each neighbouring band.

    At another speed, a tone moves from one band into the next without any change in level.
    """
    sign, extent = (1.0, extents[UPPER_EXTENT]) if rise > 0 else (-1.0, extents[LOWER_EXTENT])
    change = abs(rise)
    for pair in range(max(band - 1, 0), min(band + 1, BAND_PAIR_COUNT)):
        column = len(expected) - BAND_PAIR_COUNT + pair
        level = 10 * np.log10(10 ** (measured[pair] / 10) + 10 ** (measured[pair + 1] / 10))
        max_change = sign * (level - expected[column]) - extent[column] + extent[band]
        if max_change < change:
            change = max(max_change, 0.0)
    return sign * change


@njit(cache=True, nogil=True)
def _classify_change(
    expected: FloatArray,
    deviations: FloatArray,
    track: Any,
    window: int,
    record: Any,
    policy: Any,
    summary: Any,
) -> None:
    """Decide whether the change is a high-frequency step, or may have an external cause."""
    rises, excesses = deviations[RISE], deviations[EXCESS]
    # A load raises the low bands too, so a new baseline's margin for loads must not hide a step of
    # the high ones.
    load_margin = _get_load_margin(record, policy)
    step_excess = max(summary.max_excess, excesses[1:BAND_COUNT].max() + load_margin)
    _update_step(track, step_excess, record, policy)
    is_unverified, is_fixed = _inspect_unverified_tones(track, window, policy)
    summary.is_speed_unverified = is_unverified
    # A tone that stays at one frequency, and has raised the velocity of a drive, is a neighbour's.
    is_neighbour = is_unverified and is_fixed and excesses[VELOCITY : ORDER_3 + 1].max() > 0
    has_high_band_stepped, power, expected_power = False, 0.0, 0.0
    first_high_band = int(np.ceil(record.high_band_edge - 0.5))
    for band in range(first_high_band if track.step_age else BAND_COUNT, BAND_COUNT):
        has_stepped = (
            rises[band] >= policy.high_frequency_step_db
            and rises[band] - rises[0] >= policy.high_frequency_contrast_db
            and excesses[band] + load_margin >= policy.band_watch > excesses[0]
        )
        has_high_band_stepped |= has_stepped
        # A band that begins below the edge may be dominated by low frequencies, which hide a step.
        if excesses[band] > -np.inf and (has_stepped or band >= record.high_band_edge):
            expected_power += 10 ** (expected[band] / 10)
            power += 10 ** ((expected[band] + rises[band]) / 10)
    summary.is_high_frequency_step = (
        has_high_band_stepped
        and not is_neighbour
        and 10 * np.log10(power / expected_power) >= policy.high_frequency_step_db
    )

    broadband = summary.broadband_excess
    track.creep = min(broadband, track.creep + policy.max_speed_creep_db * record.duration / DAY)
    track.creep = max(track.creep, 0.0)
    is_even = summary.max_excess - broadband < policy.shaft_watch
    is_creep = broadband > 0 and is_even and broadband - track.creep < policy.band_watch
    is_recent_step = 0 < track.step_age <= policy.max_external_time
    is_explained = (is_creep and not record.can_know_speed) or (
        is_recent_step and (is_unverified or _is_off_shaft(expected, deviations, policy))
    )
    is_moderate = broadband < policy.max_external_db and not has_high_band_stepped
    summary.is_external = (
        (is_neighbour or (is_explained and is_moderate))
        and record.allows_external_causes
        and excesses[KURTOSIS] < policy.impacts_watch / 2
    )


@njit(cache=True, nogil=True, inline="always")
def _get_load_margin(record: Any, policy: Any) -> float:
    """Return the dB by which a new baseline's normal range is widened for any unseen load."""
    return float(record.immaturity * policy.unseen_load_margin_db)


@njit(cache=True, nogil=True)
def _inspect_unverified_tones(track: Any, window: int, policy: Any) -> tuple[bool, bool]:
    """Return whether recent speeds are in doubt, and whether their strongest tones are the same."""
    tones, count, match_count = track.recent_unverified_tones, 0, 0
    for tone in tones[:window]:
        count += tone > 0
        matches = 0
        for other in tones:
            matches += abs(other - tone) < 2 * policy.tone_tolerance * tone
        match_count = max(match_count, matches)
    tone_count = int(np.count_nonzero(tones[: max(window, 2)]))
    return count >= max(window // 2, 1), 2 * match_count > tone_count


@njit(cache=True, nogil=True)
def _update_step(track: Any, excess: float, record: Any, policy: Any) -> None:
    """Count the age of a step in `excess`. Without one, follow the level from which it counts."""
    before = excess if np.isnan(track.excess_before_step) else track.excess_before_step
    if excess - before >= (policy.step_db / 2 if track.step_age else policy.step_db):
        track.step_age += record.duration
        return
    weight = compute_smoothing_factor(record.duration, policy.step_record_count, policy.step_time)
    track.excess_before_step = before + weight * (excess - before)
    track.step_age = 0


@njit(cache=True, nogil=True)
def _is_off_shaft(expected: FloatArray, deviations: FloatArray, policy: Any) -> bool:
    """Return whether 1× is unchanged, or most of the new velocity lies off this shaft's orders."""
    rises, excesses = deviations[RISE], deviations[EXCESS]
    if excesses[ORDER_1] < policy.shaft_watch:
        return bool(excesses[ORDER_1] > -np.inf)
    order_power = 0.0
    for index in range(ORDER_1, ORDER_3 + 1):
        if not np.isnan(expected[index]):
            order_power += 10 ** ((expected[index] + rises[index]) / 10)
    total_power = 10 ** ((expected[VELOCITY] + rises[VELOCITY]) / 10)
    has_outgrown_shaft = excesses[VELOCITY] > excesses[ORDER_1] + policy.step_db
    return bool(has_outgrown_shaft and 2 * order_power < total_power)


@njit(cache=True, nogil=True, inline="always")
def measure_relative_rule(
    rule: Any,
    expected: FloatArray,
    deviations: FloatArray,
    summary: Any,
    track: Any,
    level: int,
    record: Any,
    policy: Any,
) -> float:
    """Return the number that the limits of a relative `rule` apply to, at the present `level`."""
    index, comparison, broadband = rule.indicator, rule.comparison, summary.broadband_excess
    rise, excess = deviations[RISE, index], deviations[EXCESS, index]
    if comparison == Comparison.BAND_RISE:
        is_risen = excess + _get_load_margin(record, policy) >= policy.band_watch
        if summary.is_high_frequency_step and is_risen:
            return float(rise)
        # Damage spreads to all bands. So at `watch` a load must show in the lowest band too, and in
        # alarm nothing is attributed to it.
        shared = broadband if level == OK else min(broadband, deviations[EXCESS, 0])
        allowance = 0.0 if level >= ALARM else min(max(shared, 0.0), policy.load_allowance_db)
        return float(excess - allowance)
    if comparison == Comparison.DEFECT_RISE:
        return float(excess) if record.defect > 0 else 0.0
    if comparison == Comparison.FALL:
        if summary.is_speed_unverified:  # it may be running at a lower speed
            return 0.0
        shortfall = float(deviations[SHORTFALL, index])
        if record.immaturity > 0 and record.baseline_span < policy.settling_time:
            # On a baseline's first day, a fall that the lowest band shares is a load or a warm-up.
            return shortfall + float(min(deviations[RISE, 0], 0.0)) if summary.has_bands else 0.0
        return shortfall
    if comparison == Comparison.SHAFT_RISE:
        # An order counts only as far as it matters beside the whole velocity, and beside the
        # lowest velocity that can be a fault.
        floor = np.fmax(expected[VELOCITY], record.min_shaft_level)
        floor -= policy.shaft_watch * record.factor
        return float(np.fmin(excess - max(broadband, 0.0), expected[index] + rise - floor))
    if comparison == Comparison.IMPACT_RISE:
        return float(excess + min(broadband, 0.0))
    if comparison == Comparison.BROADBAND_RISE:  # only if some level is far out of its range
        mean_rise = (summary.broadband_rise + rise) / 2
        return float(min(mean_rise, summary.max_excess + policy.band_watch / 2))
    if comparison == Comparison.INTERMITTENCE:
        return float(track.intermittent_fraction)
    if comparison == Comparison.SHAPE_CHANGE:
        ratio = summary.danger_ratio - track.accepted_danger_ratio
        return float(min(ratio, summary.max_band_change / policy.min_shape_change_db))
    return float(excess)
