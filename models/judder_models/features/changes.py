"""Detection of changes between two recordings that exceed the variation within each.

The recordings are called `good` and `suspect`. Each is given as an array (segment_count, ...) of
powers in time order, from segments that overlap by 50%.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from judder_models.arrays import FloatArray

MIN_LEVEL_CHANGE_DB = 3.0  # for an overall level or a band
MIN_TONE_CHANGE_DB = 6.0  # a single tone varies more between recordings
_MIN_STANDARD_ERRORS = 4.0  # a significant change must also exceed this many standard errors
# Components below this fraction of the total power vary more, and must change by twice as many dB.
_WEAK_POWER_FRACTION = 0.01
_POWER_FLOOR_FRACTION = 1e-10  # fraction of the total power that is treated as rounding noise
_MIN_TONE_PROMINENCE = 10.0  # ratio of a tone's power to the median of the adjacent bins
_MAX_FREQUENCY_DRIFT = 0.01  # relative frequency shift within which two tones match
_DB_PER_RELATIVE_CHANGE = 10 / np.log(10)  # valid for small changes of power


class PowerChange(NamedTuple):
    """The mean power of one component in both recordings."""

    good: float  # mean power of the good recording
    suspect: float  # mean power of the suspect recording
    margin: float  # smallest significant change in dB

    @property
    def decibels(self) -> float:
        return float(10 * np.log10(max(self.suspect, 1e-80) / max(self.good, 1e-80)))

    @property
    def is_significant(self) -> bool:
        return abs(self.decibels) >= self.margin


def compute_power_change(
    good: FloatArray, suspect: FloatArray, bin_count: float = np.inf
) -> PowerChange:
    """Compare two (segment_count,) arrays of powers, each summed over `bin_count` bins."""
    error = _DB_PER_RELATIVE_CHANGE * np.hypot(
        _estimate_relative_error(good, bin_count), _estimate_relative_error(suspect, bin_count)
    )
    margin = max(MIN_LEVEL_CHANGE_DB, float(_MIN_STANDARD_ERRORS * error))
    return PowerChange(float(good.mean()), float(suspect.mean()), margin)


def compute_band_changes(
    good: FloatArray, suspect: FloatArray, resolution: float
) -> dict[tuple[float, float], PowerChange]:
    """Compare two sets of power spectra by band, keyed by each band's edges in Hz.

    The spectra are (segment_count, bin_count), with bins of `resolution` Hz. The bands are third
    octaves, merged until each contains at least eight bins.
    """
    bin_count = good.shape[1]
    edges = [_get_first_bin(resolution)]
    for edge in np.rint(1000 * 10 ** ((np.arange(-50, 50) + 0.5) / 10) / resolution):
        if edges[-1] + 8 <= edge <= 0.9 * bin_count:
            edges.append(int(edge))
    total_power = _compute_total_power(good, suspect)
    changes = {}
    for low, high in pairwise([*edges, bin_count]):
        change = _compute_bin_range_change(
            good[:, low:high], suspect[:, low:high], total_power, MIN_LEVEL_CHANGE_DB
        )
        # A tone that drifted across a band edge lies just outside the weaker recording's band.
        weaker = good if change.decibels > 0 else suspect
        widened_power = (
            weaker[:, low - _get_drift_bins(low) : high + _get_drift_bins(high)]
            .sum(axis=1, dtype=float)
            .mean()
        )
        if 1.5 * widened_power > max(change.good, change.suspect):
            change = change._replace(margin=np.inf)
        changes[low * resolution, min(high, bin_count - 1) * resolution] = change
    return changes


def compute_tone_changes(
    good: FloatArray, suspect: FloatArray, resolution: float
) -> dict[float, PowerChange]:
    """Compare each tone of either recording with the highest nearby power in the other.

    The parameters are those of `compute_band_changes`. The keys are frequencies in Hz.
    """
    recordings, total_power = (good, suspect), _compute_total_power(good, suspect)
    # Five bins contain all of a tone's power, whatever its fractional position.
    means = [
        recording.mean(axis=0, dtype=float) + _POWER_FLOOR_FRACTION * total_power
        for recording in recordings
    ]
    tone_powers = [np.convolve(mean, np.ones(5), "same") for mean in means]
    changes = {}
    for source, mean in enumerate(means):
        is_peak = (mean == maximum_filter1d(mean, 7)) & (
            mean > _MIN_TONE_PROMINENCE * median_filter(mean, 41)
        )
        is_peak[: _get_first_bin(resolution) + 1] = is_peak[-2:] = False
        for peak_bin in np.flatnonzero(is_peak).tolist():
            drift = _get_drift_bins(peak_bin)
            start = max(2, peak_bin - drift)
            matching_bin = start + int(
                tone_powers[1 - source][start : peak_bin + drift + 1].argmax()
            )
            # A tone in both recordings is reported once, for the stronger.
            if tone_powers[source][peak_bin] > tone_powers[1 - source][matching_bin]:
                centres = (matching_bin, peak_bin) if source else (peak_bin, matching_bin)
                before, after = (
                    recording[:, index - 2 : index + 3]
                    for recording, index in zip(recordings, centres, strict=True)
                )
                centre = np.average(
                    np.arange(peak_bin - 2, peak_bin + 3), weights=mean[peak_bin - 2 : peak_bin + 3]
                )
                changes[float(centre * resolution)] = _compute_bin_range_change(
                    before, after, total_power, MIN_TONE_CHANGE_DB
                )
    return changes


def assume_steady_tones(
    changes: dict[float, PowerChange], good: FloatArray, suspect: FloatArray
) -> dict[float, PowerChange]:
    """Limit the margin of the strong tones among `changes`, for recordings of one spectrum each.

    One spectrum shows no variation, so its margins are those of noise, which a tone does not have.
    """
    min_power = _WEAK_POWER_FRACTION * _compute_total_power(good, suspect)
    return {
        frequency: change._replace(margin=MIN_TONE_CHANGE_DB)
        if max(change.good, change.suspect) >= min_power
        else change
        for frequency, change in changes.items()
    }


def _get_drift_bins(peak_bin: int) -> int:
    return 1 + int(_MAX_FREQUENCY_DRIFT * peak_bin)


def _get_first_bin(resolution: float) -> int:
    """Return the first usable bin.

    An accelerometer drifts below 10 Hz while it settles, and bins 0 and 1 contain the mean.
    """
    return max(2, int(np.ceil(10 / resolution)))


def _compute_bin_range_change(
    good: FloatArray, suspect: FloatArray, total_power: float, min_change_db: float
) -> PowerChange:
    """Compare the summed power of adjacent bins.

    The medians must differ too, so that a single impact is not a significant change.
    """
    before, after = (
        recording.sum(axis=1, dtype=float) + _POWER_FLOOR_FRACTION * total_power
        for recording in (good, suspect)
    )
    change = compute_power_change(before, after, bin_count=good.shape[1])
    min_change_db *= (
        2 if max(change.good, change.suspect) < _WEAK_POWER_FRACTION * total_power else 1
    )
    is_steady = PowerChange(np.median(before), np.median(after), min_change_db).is_significant
    return change._replace(margin=max(change.margin, min_change_db) if is_steady else np.inf)


def _estimate_relative_error(powers: FloatArray, bin_count: float) -> float:
    """Estimate the relative standard error of a mean power, as the largest of three estimates.

    The first assumes independent segments. The second uses block means, to capture slow variation.
    The third is that of Gaussian noise, a lower bound for when a few segments agree by chance.
    """
    noise_error = np.sqrt(2 / bin_count / len(powers))
    if len(powers) < 2 or not powers.any():
        return float(noise_error)
    block_means = np.array([block.mean() for block in np.array_split(powers, min(len(powers), 8))])
    errors = (values.std(ddof=1) / np.sqrt(len(values)) for values in (powers, block_means))
    return float(max(noise_error, max(errors) / powers.mean()))


def _compute_total_power(good: FloatArray, suspect: FloatArray) -> float:
    """Return the mean total power of the stronger recording."""
    return max(float(recording.sum(dtype=float)) / len(recording) for recording in (good, suspect))
