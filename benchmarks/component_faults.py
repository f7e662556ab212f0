"""``python -m benchmarks.component_faults``: the accuracy of the diagnosis by component.

``JUDDER_TEST_DATA`` is the directory of the public recordings.
"""

from collections import Counter
from collections.abc import Sequence

from benchmarks.measurement import (
    format_markdown_table,
    print_section,
)
from judder.simulation.example_drivetrains import EXAMPLE_FAULTS
from tests.support.accuracy.component_faults import (
    analyze_machine,
    analyze_rigs,
    analyze_two_stage_gearbox,
    build_machine,
    monitor_helical_gearbox,
    monitor_machine,
    summarize_analysis,
    summarize_history,
)
from tests.support.public_data import DATA_DIRECTORY


def tabulate_simulations(
    analysis_seeds: Sequence[int] = (100, 101, 102),
    history_seeds: Sequence[int] = (101,),
) -> str:
    """Tabulate each example fault and each healthy twin. No threshold was set on these seeds."""
    rows = []
    for label, seeds, evaluate in (
        ("one measurement", analysis_seeds, lambda item: summarize_analysis(analyze_machine(item))),
        ("a history", history_seeds, lambda item: summarize_history(monitor_machine(item))),
    ):
        counts = Counter()
        for seed in seeds:
            for name, faults in EXAMPLE_FAULTS.items():
                twin = evaluate(build_machine(name, None, seed))
                counts.update(twins=1, raised=int(twin.is_raised or bool(twin.names)))
                for fault in faults:
                    outcome, expected = (
                        evaluate(build_machine(name, fault, seed)),
                        (fault.kind, fault.component),
                    )
                    counts.update(faults=1, correct=int(outcome.final_name == expected))
                    counts.update(incorrect=int(bool(outcome.names - {expected})))
        correct, raised = (
            f"{counts[part]} of {counts[total]}"
            for part, total in (("correct", "faults"), ("raised", "twins"))
        )
        rows.append([label, correct, counts["incorrect"], raised])
    header = ["from", "fault and component correct", "any other name", "healthy twins raised"]
    return format_markdown_table(header, rows)


def tabulate_field_recordings() -> str:
    rows = [
        [f"rig, {truth}", analysis.condition, " ".join(row.fault for row in analysis.findings)]
        for truth, analysis in analyze_rigs(DATA_DIRECTORY)
    ]
    for has_pulses in (True, False):
        counts = Counter(
            (is_damaged, any(row.fault == "gear_tooth" for row in analysis.findings))
            for is_damaged, analysis in analyze_two_stage_gearbox(DATA_DIRECTORY, has_pulses)
        )
        for is_damaged in (False, True):
            label = f"two stages, {'damaged' if is_damaged else 'sound'} teeth, pulses {has_pulses}"
            named_count, unnamed_count = counts[is_damaged, True], counts[is_damaged, False]
            rows.append(
                [label, "", f"gear_tooth in {named_count} of {named_count + unnamed_count}"]
            )
    for state in ("healthy", "chipped-tooth", "three-worn-teeth"):
        row = monitor_helical_gearbox(DATA_DIRECTORY, state, 4096)[-1]
        rows.append([f"helical, {state}", row.condition, row.fault or ""])
    return format_markdown_table(["recording", "condition", "findings"], rows)


if __name__ == "__main__":
    print_section("Simulated drivetrains", tabulate_simulations())
    print_section("Field recordings", tabulate_field_recordings())
