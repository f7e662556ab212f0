"""Generates the signals of the twelve-week plant, independently of ``judder.simulation``.

Each seed gives a machine with different resonances, tones and dependence of level on speed.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.fft

from judder.records.chunk import Chunk
from judder.records.machine_settings import Bearing
from judder.records.times import DAY, HOUR
from judder.simulation import START

DAY_COUNT = 84
BEARING = Bearing(rollers=9, roller_diameter=7.94, pitch_diameter=39.04)
_OUTER_RACE_ORDER = 3.585
_MM_S2_PER_G = 9806.65
_SENSOR_NOISE_RMS = 0.0015  # g


@dataclass(frozen=True)
class PlantLayout:
    """The rated speed and the sampling of a plant's machines. A scenario can override them."""

    rpm: float = 1480
    rate: float = 6400
    window_length: int = 8192
    interval_hours: float = 4


@dataclass
class WindowState:
    """The state of a machine and its sensor during one window. Effects modify it."""

    day: float
    rng: np.random.Generator
    rate: float
    window_length: int
    speed: float = 1.0  # fraction of the rated speed; 0 is standstill
    load_db: float = 0.0  # gain on the vibration that the process excites
    gain_db: float = 0.0  # gain on all vibration of the machine
    defect_db: float | None = None  # level of an outer race defect, relative to the machine's RMS
    unbalance: float = 1.0  # velocity at 1× in mm/s, at the rated speed
    neighbour_db: float | None = None  # level of a nearby machine, relative to the machine's RMS
    temperature: float = 45.0
    load: float | None = None  # the value that the chunk reports
    tachometer_gain: float = 1.0  # reported speed divided by true speed
    is_attached: bool = True  # whether the sensor is mounted on the machine
    full_scale: float = np.inf  # the sensor's clipping level in g
    scale: float = 1.0  # factor on the transmitted samples
    unit: str = "g"


type Effect = Callable[[WindowState], None]


class Resonance(NamedTuple):
    frequency: float
    damping: float
    gain: float = 1.0

    def compute_response(self, frequencies):
        """Return the complex band-pass response, which is 1 at the resonance, without ``gain``."""
        ratio = frequencies / self.frequency
        return 2j * self.damping * ratio / (1 - ratio**2 + 2j * self.damping * ratio)


class PlantMachine:
    """A machine whose properties are drawn at random from its ``name`` and ``seed``."""

    def __init__(self, name: str, seed: int, layout: PlantLayout, rms: float) -> None:
        self.name, self.layout, self.rpm, self.rms = name, layout, layout.rpm, rms
        self.rng = rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
        nyquist = layout.rate / 2
        self.resonances = [
            Resonance(nyquist * rng.uniform(*span), rng.uniform(0.04, 0.15), rng.uniform(0.5, 1.5))
            for span in ((0.1, 0.2), (0.3, 0.45), (0.55, 0.8))
        ]
        self.noise_floor = rng.uniform(0.1, 0.5)
        self.speed_exponent = rng.uniform(1.0, 2.0)
        self.vane_count = int(rng.choice([5, 6, 8, 11]))
        self.vane_fraction = rng.uniform(0.15, 0.7)  # of the RMS that the process excites
        self.neighbour_frequency = rng.uniform(12, 58)
        self.neighbour_noise_gain = rng.uniform(0.2, 0.9)
        self.level_jitter_db = rng.uniform(0.2, 0.9)  # standard deviation between windows
        self.tooth_count = int(rng.choice([0, 0, 19, 31]))
        self.frame_order = rng.uniform(0.6, 2.5)  # the frame's natural frequency at rated speed
        self.neighbour_noise_floor = rng.choice([0.02, 0.2, 3.0])
        self.shaft_velocity_gain = rms / 0.1 * min(1.0, (self.rpm / 600) ** 0.5)

    def generate_chunks(self, effects: Sequence[Effect], sends_rpm: bool) -> Iterator[Chunk]:
        """Yield twelve weeks of chunks, applying ``effects`` in order to each window's state."""
        layout, rng = self.layout, self.rng
        for time in range(0, DAY_COUNT * DAY, round(layout.interval_hours * HOUR)):
            state = WindowState(time / DAY, rng, layout.rate, layout.window_length)
            daily_cycle = np.sin(2 * np.pi * state.day)
            state.gain_db = 0.4 * daily_cycle + self.level_jitter_db * rng.normal()
            state.temperature += 3 * daily_cycle + rng.normal()
            for effect in effects:
                effect(state)
            rpm = self.rpm * state.speed * (1 + 0.002 * rng.normal())
            clipped = self._generate_samples(state, rpm).clip(-state.full_scale, state.full_scale)
            yield Chunk(
                self.name,
                "de",
                START + time,
                state.rate,
                state.unit,
                (clipped * state.scale).astype("<f4").tobytes(),
                rpm=round(float(rpm * state.tachometer_gain), 1) if sends_rpm else None,
                temperature=round(float(state.temperature), 1),
                load=state.load,
            )

    def _generate_samples(self, state: WindowState, rpm: float) -> np.ndarray:
        signal = self.rng.normal(0, min(_SENSOR_NOISE_RMS, self.rms / 10), state.window_length)
        if state.neighbour_db is not None:
            signal += self._generate_neighbour_signal(state)
        if rpm and state.is_attached:
            signal += self._generate_machine_signal(state, rpm / 60) * 10 ** (state.gain_db / 20)
        return signal

    def _generate_neighbour_signal(self, state: WindowState) -> np.ndarray:
        frequency, level = self.neighbour_frequency, self.rms * 10 ** (state.neighbour_db / 20)
        if abs(frequency / (self.rpm / 60) - 1) < 0.2:  # too close to the machine's 1×
            frequency *= 1.5
        tones = [(frequency * order, level * 0.3 / order**0.5) for order in (1, 2, 3, 7)]
        tonal = self._generate_tones(state, tones)
        noise = self._generate_noise(state, [Resonance(300, 0.7)], self.neighbour_noise_floor)
        return tonal + self.neighbour_noise_gain * level * noise

    def _generate_machine_signal(self, state: WindowState, shaft_frequency: float) -> np.ndarray:
        level = self.rms * state.speed**self.speed_exponent
        process_level = level * 10 ** (state.load_db / 20)
        tones = []
        for order, rated_velocity in ((1, state.unbalance), (2, 0.35), (3, 0.15)):
            velocity = rated_velocity * self.shaft_velocity_gain * state.speed**1.5
            acceleration = velocity * 2 * np.pi * order * shaft_frequency / _MM_S2_PER_G
            tones.append((order * shaft_frequency, acceleration))
        for harmonic in (1, 2, 3):
            vane_level = self.vane_fraction * process_level / harmonic**2
            tones.append((harmonic * self.vane_count * shaft_frequency, vane_level))
        for harmonic in (1, 2) if self.tooth_count else ():
            mesh_level = 0.5 * process_level / harmonic
            tones.append((harmonic * self.tooth_count * shaft_frequency, mesh_level))
        # The levels above apply at the rated speed, so the gain is relative to that speed.
        rated_frequency = self.rpm / 60
        tones = [
            (
                frequency,
                rms
                * self._compute_structural_gain(frequency)
                / self._compute_structural_gain(frequency / shaft_frequency * rated_frequency),
            )
            for frequency, rms in tones
        ]
        resonances = [
            resonance._replace(gain=resonance.gain * self.rng.lognormal(0, 0.04))
            for resonance in self.resonances
        ]
        signal = self._generate_tones(state, tones)
        noise_level = process_level * (1 - self.vane_fraction**2) ** 0.5
        signal += noise_level * self._generate_noise(state, resonances, self.noise_floor)
        signal /= (1 + 0.31 * bool(self.tooth_count)) ** 0.5  # offsets the mesh tones' power
        if state.defect_db is not None:
            impacts = self._generate_impacts(state, _OUTER_RACE_ORDER * shaft_frequency)
            signal += level * 10 ** (state.defect_db / 20) * impacts
        return signal

    def _compute_structural_gain(self, frequency: float) -> float:
        """Return the structure's gain for a tone, which reaches 8 dB at each resonance."""
        resonances = [Resonance(self.frame_order * self.rpm / 60, 0.1), *self.resonances]
        return 1 + 1.5 * max(abs(resonance.compute_response(frequency)) for resonance in resonances)

    def _generate_tones(self, state: WindowState, tones: list[tuple[float, float]]) -> np.ndarray:
        """Sum sines with random phases. Each tone is a frequency in Hz and an RMS."""
        signal = np.zeros(state.window_length)
        radians_per_hertz = 2 * np.pi / state.rate * np.arange(state.window_length)
        for frequency, rms in tones:
            if frequency < 0.45 * state.rate:
                phase = frequency * radians_per_hertz + self.rng.uniform(0, 2 * np.pi)
                signal += 2**0.5 * rms * np.sin(phase.astype(np.float32))
        return signal

    def _generate_noise(
        self, state: WindowState, resonances: list[Resonance], noise_floor: float
    ) -> np.ndarray:
        """Return noise with an RMS of 1 at the layout's rate, and the same density at any other."""

        def compute_density(rate: float) -> np.ndarray:
            frequencies = scipy.fft.rfftfreq(state.window_length, 1 / rate)
            return noise_floor**2 + sum(
                resonance.gain**2 * np.abs(resonance.compute_response(frequencies)) ** 2
                for resonance in resonances
            )

        reference = compute_density(self.layout.rate).mean()
        density = compute_density(state.rate) / reference * state.rate / self.layout.rate
        white_spectrum = scipy.fft.rfft(self.rng.standard_normal(state.window_length))
        return scipy.fft.irfft(white_spectrum * np.sqrt(density), state.window_length)

    def _generate_impacts(self, state: WindowState, frequency: float) -> np.ndarray:
        """Return impacts with 0.5% slip that excite the highest resonance, with an RMS of 1."""
        length = state.window_length
        impact_count = int(frequency * length / state.rate) + 2
        cycles = self.rng.random() + np.cumsum(1 + 0.005 * self.rng.normal(size=impact_count)) - 1
        indices = (cycles / frequency * state.rate).astype(int)
        indices = indices[(indices >= 0) & (indices < length)]
        force = np.zeros(length)
        force[indices] = 1 + 0.2 * self.rng.normal(size=len(indices))
        response = self.resonances[-1].compute_response(scipy.fft.rfftfreq(length, 1 / state.rate))
        signal = scipy.fft.irfft(scipy.fft.rfft(force) * response, length)
        return signal / signal.std()
