"""The extractor for machining cycles, which gives each window the context of its cut."""

from msgspec.structs import replace

from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.extract.context import NO_CONTEXT, RecordContext
from judder.pipeline.extract.cuts.cut import Cut
from judder.pipeline.extract.cuts.cycle_reference import CycleSpectrum
from judder.pipeline.extract.cuts.features import get_cutoff_frequency
from judder.pipeline.extract.cuts.tool_conditions import update_tool_conditions
from judder.pipeline.extract.observation import Observation
from judder.pipeline.operating_state.states import CLIPPED
from judder.pipeline.state import SensorState, Track
from judder.records.chunk import Chunk
from judder.records.machine_settings import MachineSettings
from judder.records.times import MINUTE
from judder.records.units import PROCESS_UNITS
from judder_models.health.space import compute_confidence_value

_MAX_PAUSE = 10 * MINUTE  # a machine tool that has cut this recently is not idle
_UNHEALTHY_TOOL = "not learned: the tool chatters or is broken"
_MAX_CACHED_SETTINGS = 4096
# By the `id` of the original, which each entry retains so that the `id` stays unique.
_cutting_settings: dict[int, tuple[MachineSettings, MachineSettings]] = {}


def get_cutting_settings(settings: MachineSettings) -> MachineSettings:
    """Return `settings` for a machine tool. It is cached, as later stages cache by its identity."""
    entry = _cutting_settings.get(id(settings))
    if entry is None:
        if len(_cutting_settings) >= _MAX_CACHED_SETTINGS:
            _cutting_settings.clear()
        entry = _cutting_settings[id(settings)] = replace(settings, kind="cutting"), settings
    return entry[0]


def extract_cut_context(
    observation: Observation,
    sensor: SensorState,
    track: Track,
    prediction: Prediction | None,
    raises_conditions: bool,
) -> RecordContext:
    """Update `sensor.cuts` with one record and return its context, in these steps:

    1. Classify the window, which may end a cut or begin one.
    2. Add the window to its cut's spectrum and MD.
    3. Update the tool conditions. Without `raises_conditions`, as in training, there are none.
    """
    record, tracker = observation.record, sensor.cuts
    if not (tracker and isinstance(record, Chunk)):
        return NO_CONTEXT
    decision = tracker.classify_window(observation, prediction)
    cut, tool = tracker.cut, tracker.tools.get(tracker.tool_key)
    if tool is None or tracker.last_end_time <= record.time:  # the sensor has failed
        return RecordContext(decision, vote_number=tracker.vote_number, cut=record.cut)

    is_running = decision.state == "running"
    is_engaged = tracker.engaged_until == tracker.last_end_time and decision is not CLIPPED
    if cut and is_engaged and not tracker.chatter.window_count:
        _add_spectrum(cut, observation)
    if cut and is_running and prediction and prediction.md is not None:
        cut.md_sum, cut.md_count = cut.md_sum + prediction.md, cut.md_count + 1
    if raises_conditions:
        update_tool_conditions(tracker, tool, observation, track, sensor.tracks)

    wear = md = cv = None
    if cut:
        wear = tool.life.compute_wear(tool.get_wear_level(cut), observation.policy.cuts)
        if cut.md_count and prediction and prediction.md is not None:
            md = cut.md_sum / cut.md_count
            cv = compute_confidence_value(md, prediction.baseline.confidence_scale)
    is_faulty = tracker.chatter.window_count or tool.breakage_reason or tool.interruption_reason
    return RecordContext(
        decision,
        retains_status=decision.state == "idle" and record.time - tracker.steady_at <= _MAX_PAUSE,
        is_evaluated=wear is not None,
        vote_number=tracker.vote_number,
        group_start_time=cut.start_time if cut else 0,
        learning_objection=_UNHEALTHY_TOOL if is_faulty else None,
        fault="chatter" if tracker.chatter.reason and raises_conditions else None,
        severity=tracker.severity if is_running else None,
        note=tracker.chatter.note if is_running else None,
        cut=(cut.name or str(tracker.cut_number)) if cut else record.cut,
        wear=wear,
        life=f"{tool.regime or 'tool'} #{tool.life.number}" if cut else None,
        life_cut=tool.life.cut_count + 1 if cut else None,
        md=md,
        cv=cv,
    )


def _add_spectrum(cut: Cut, observation: Observation) -> None:
    """Add a window of vibration, unless the plant file's wear limits replace the default rules."""
    features, settings, policy = observation.features, observation.settings, observation.policy
    if cut.spectrum is None:
        sensor = observation.record.sensor
        limits = settings.get_limits(sensor)
        if features.unit in PROCESS_UNITS or limits.wear_watch or limits.wear_alarm:
            return
        factor = policy.sensitivity[settings.get_sensitivity(sensor)]
        cutoff_frequency = get_cutoff_frequency(features, policy.cuts)
        cut.spectrum = CycleSpectrum(features.rate, cutoff_frequency, factor)
    cut.spectrum.add_window(features.power)
