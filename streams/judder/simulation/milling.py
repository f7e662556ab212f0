"""A simulated milling machine whose tools wear out and are changed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from judder.records.chunk import Chunk, Event
from judder.records.machine_settings import MachineSettings
from judder.records.times import SECOND
from judder.simulation.sampling import Sampling, create_rng
from judder.simulation.synthesis import StructuralMode, add_noise, add_tone
from judder_models.arrays import Float32Array, Float64Array

# A tooth chips, the tool snaps off, no tool is mounted, or the tool chatters.
ToolFault = Literal["chipped", "snapped", "missing", "chatter"]


class _PassPhase(NamedTuple):
    name: str
    end: float  # in windows from the start of the pass
    gain: float  # amplitude relative to the steady cut


# No phase ends on a window boundary.
_PASS_PHASES = (
    _PassPhase("air", 2.4, 0.0),
    _PassPhase("entry", 3.8, 3.2),
    _PassPhase("steady", 15.3, 1.0),
    _PassPhase("exit", 16.6, 2.5),
    _PassPhase("air", math.inf, 0.0),
)
_WINDOWS_PER_PASS = 19
_FLUTE_COUNT = 4
_TOOL_FAULT_ONSET = 9.3  # in windows from the start of the pass: the middle of the steady phase
_CHATTER_ORDER = 11.37


class MillingState(NamedTuple):
    """The ground truth for one window."""

    tool: str
    life: int  # number of times this tool has been changed
    cut: int  # index of the cut within this life
    phase: str  # air, entry, steady or exit; air and steady only if they fill the window
    wear: float  # from 0 for a new tool to 1 for a worn-out one


@dataclass(frozen=True)
class MillingMachine:
    """Generates the spindle's acceleration in g. The tools cut in rotation, and name the regime.

    A tool does not wear during the first half of its life. Its wear then grows quadratically,
    until the highest mode has risen by 14 dB and the tooth passing tone by 5 dB. A `tool-changed`
    event follows its last cut.
    """

    name: str = "mill"
    seed: int = 0
    # Each tool's name and its life in cuts, or None for a tool that does not wear.
    tools: tuple[tuple[str, int | None], ...] = (("O1001/T1", 60),)
    rpm: float = 6000.0
    sampling: Sampling = Sampling(every=None, sensors=("spindle",))  # noqa: RUF009
    pause: int = 0  # ns without records between passes
    sends_cut_names: bool = False  # sets `cut` on every chunk of a pass, including its air phases
    # (pass index, counted over all tools; fault). Each fault lasts for that one pass.
    tool_faults: tuple[tuple[int, ToolFault], ...] = ()

    @property
    def settings(self) -> MachineSettings:
        """The settings that a plant file would configure for this machine."""
        return MachineSettings(kind="cutting")

    @property
    def cycle_time(self) -> int:
        """The nanoseconds from the start of one pass to the start of the next."""
        return _WINDOWS_PER_PASS * self.sampling.interval + self.pause

    def moment(self, time: int) -> MillingState:
        """Return the machine's state during the chunk whose `time` this is."""
        pass_index, time_in_pass = divmod(time - self.sampling.start, self.cycle_time)
        tool_cut_count, tool_index = divmod(pass_index, len(self.tools))
        tool, cuts_per_life = self.tools[tool_index]
        life, cut = divmod(tool_cut_count, cuts_per_life) if cuts_per_life else (0, tool_cut_count)
        wear = max(0.0, 2 * (cut + 1) / cuts_per_life - 1) ** 2 if cuts_per_life else 0.0
        window_index = time_in_pass // self.sampling.interval
        phases = {_find_phase(window_index).name, _find_phase(window_index + 1).name}
        phase = next(name for name in ("entry", "exit", "steady", "air") if name in phases)
        return MillingState(tool, life, cut, phase, wear)

    def records(self, cuts: float = math.inf, since: int = 0) -> Iterator[Chunk | Event]:
        """Yield the chunks and events of the passes with indices from `since` to before `cuts`."""
        normal_gains = _compute_pass_gains(self.sampling.window)
        for pass_index in count(since):
            if pass_index >= cuts:
                return
            yield from self._generate_pass(pass_index, normal_gains)

    def _generate_pass(
        self, pass_index: int, normal_gains: Float64Array
    ) -> Iterator[Chunk | Event]:
        sampling = self.sampling
        rng = create_rng(self.name, self.seed, 0, pass_index)
        pass_start = sampling.start + pass_index * self.cycle_time
        state = self.moment(pass_start)
        workpiece_hardness = 10 ** (rng.normal(0, 0.25) / 20)
        fault = dict(self.tool_faults).get(pass_index)
        gains = _apply_tool_fault(normal_gains, fault)
        for window_index in range(_WINDOWS_PER_PASS):
            time = pass_start + window_index * sampling.interval
            for sensor in sampling.sensors:
                samples = self._synthesize_cutting(time, sensor, state, rng)
                if fault == "chatter" and window_index + 1 > _TOOL_FAULT_ONSET:
                    self._add_order_tone(samples, time, _CHATTER_ORDER, 2 * float(samples.std()))
                samples *= workpiece_hardness * gains[window_index]
                self._add_spindle_vibration(samples, time, rng)
                yield Chunk(
                    self.name,
                    sensor,
                    time,
                    sampling.rate,
                    "g",
                    samples.tobytes(),
                    rpm=self.rpm,
                    regime=state.tool,
                    cut=f"pass-{pass_index + 1}" if self.sends_cut_names else None,
                )
        if state.wear == 1:
            yield Event(self.name, time + sampling.interval // 2, "tool-changed", regime=state.tool)

    def _synthesize_cutting(
        self, time: int, sensor: str, state: MillingState, rng: np.random.Generator
    ) -> Float32Array:
        """Return one window of steady cutting: three modes and three tooth passing harmonics."""
        # Each pair of tool and sensor has fixed factors for its mode frequencies and its level.
        factors = create_rng(f"{state.tool} {sensor}", self.seed).uniform(0.8, 1.2, 4).tolist()
        level, wear = factors[3] ** 2, state.wear
        modes = [
            StructuralMode(0.08 * factors[0], 0.08, 0.35 * level * (1 + 0.4 * wear)),
            StructuralMode(0.2 * factors[1], 0.1, 0.3 * level * (1 + 1.5 * wear)),
            StructuralMode(0.35 * factors[2], 0.1, 0.2 * level * (1 + 4 * wear)),
        ]
        samples = np.zeros(self.sampling.window, np.float32)
        add_noise(samples, rng, 0.05 * level, modes)
        for harmonic, rms in ((1, 0.4), (2, 0.25), (3, 0.12)):
            order = harmonic * _FLUTE_COUNT
            self._add_order_tone(samples, time, order, rms * level * (1 + 0.8 * wear))
        return samples

    def _add_spindle_vibration(
        self, samples: Float32Array, time: int, rng: np.random.Generator
    ) -> None:
        add_noise(samples, rng, 0.02, [StructuralMode(0.25, 0.15, 0.035)])
        self._add_order_tone(samples, time, 1, 0.03)

    def _add_order_tone(self, samples: Float32Array, time: int, order: float, rms: float) -> None:
        frequency = order * self.rpm / 60
        elapsed_seconds = (time - self.sampling.start) / SECOND
        add_tone(samples, frequency / self.sampling.rate, rms, frequency * elapsed_seconds)


def _compute_pass_gains(sample_count: int) -> Float64Array:
    """Return the cutting amplitude of each sample of a pass: (window count, sample_count)."""
    gain_per_tenth = [_find_phase(tenth / 10).gain for tenth in range(10 * _WINDOWS_PER_PASS)]
    return np.repeat(gain_per_tenth, sample_count)[::10].reshape(_WINDOWS_PER_PASS, -1)


def _apply_tool_fault(normal_gains: Float64Array, fault: ToolFault | None) -> Float64Array:
    """Return the gains of a pass with `fault`: doubled by a chipped tool, and 0 without a tool."""
    if fault is None or fault == "chatter":
        return normal_gains
    gains = normal_gains.copy()
    onset_index = 0 if fault == "missing" else round(_TOOL_FAULT_ONSET * gains.shape[1])
    gains.reshape(-1)[onset_index:] *= 2.0 if fault == "chipped" else 0.0
    return gains


def _find_phase(position: float) -> _PassPhase:
    """Return the phase at `position`, in windows from the start of the pass."""
    return next(phase for phase in _PASS_PHASES if position < phase.end)
