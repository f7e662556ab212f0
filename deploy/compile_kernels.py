"""Fill numba's cache by scoring simulated data that calls every kernel a worker needs."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
from msgspec.structs import replace

from judder.analysis.scoring import score_records
from judder.pipeline.catalog import Catalog
from judder.pipeline.diagnosis.trained.training import train_diagnosis
from judder.pipeline.extract.indicators import VELOCITY_VALUE
from judder.pipeline.limit_replay import LimitReplay, build_step_inputs
from judder.records.machine_settings import MachineSettings
from judder.records.plant import Plant, parse_plant
from judder.records.results import Results
from judder.records.times import HOUR, SECOND
from judder.simulation import Duty, Fault, RotatingMachine, Sampling, demo


def count_rows(batches: Iterable[tuple[object, Results]]) -> int:
    return sum(len(results.rows) for _, results in batches)


def score_demo_plant() -> int:
    """Score the demo with an added `emd` model, as its own uses no EMD. Return the row count."""
    classes = {str(rpm): [RotatingMachine(rpm=rpm).chunks(4 * HOUR)] for rpm in (1500, 3000)}
    model = train_diagnosis(classes, "emd").model
    catalog = Catalog.from_plant(parse_plant(demo.read_plant_text()))
    catalog.activate(0, "machine", "pump-1", model.slot, model)
    return count_rows(score_records(demo.generate_records(), catalog))


def score_variable_speed_gearbox() -> int:
    """Score a variable-speed gearbox, which the demo lacks, and return the row count.

    The first chunk needs a speed search, and the second has pulses for order tracking.
    """
    machine = RotatingMachine(teeth=23, faults=(Fault("outer_race"),), duty=Duty(labels="none"))
    first_chunk, second_chunk = islice(machine.chunks(), 2)
    pulses = tuple(revolution * 60 / machine.rpm for revolution in range(20))
    chunks = [first_chunk, replace(second_chunk, pulses=pulses)]
    plant = Plant(replace(machine.settings, rpm=None, rpm_range=(1000, 3600)))
    return count_rows(score_records(chunks, Catalog.from_plant(plant)))


def score_continuous_sensor() -> int:
    """Score a sensor that sends often enough for the compiled loop, and return the row count."""
    chunks = RotatingMachine(sampling=Sampling(10 * SECOND)).chunks(HOUR)
    return count_rows(score_records(chunks, Catalog.from_plant()))


def replay_limit() -> None:
    """Run the kernel with which the console tries a limit."""
    inputs = build_step_inputs(np.array([HOUR]), np.array([0]), None)
    LimitReplay(MachineSettings(), "sensor", VELOCITY_VALUE).compute_levels(inputs, np.zeros(1))


if __name__ == "__main__":
    replay_limit()
    row_count = score_demo_plant() + score_variable_speed_gearbox() + score_continuous_sensor()
    print(f"Compiled the kernels on {row_count:,} simulated windows.")
