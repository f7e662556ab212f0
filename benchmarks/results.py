"""``python -m benchmarks.results [SECTION...]``: prints the accuracy of conditions as Markdown.

All sections together take about twenty minutes. ``JUDDER_TEST_DATA`` is the directory of the
public recordings, which the sections ``failures``, ``limits``, ``ablation`` and ``gearbox`` read.
"""

import argparse
from collections.abc import Sequence
from math import inf

from benchmarks import ablation
from benchmarks.measurement import format_markdown_table, print_section
from tests.support.accuracy import healthy_plants
from tests.support.accuracy.gearbox import flag_unseen_loads
from tests.support.accuracy.runs_to_failure import (
    AlarmTiming,
    RunEvaluation,
    compute_lead_ratio,
    evaluate_run,
    load_runs,
)
from tests.support.accuracy.twelve_weeks.evaluation import (
    LAYOUTS,
    find_first_days,
    list_false_episodes,
    list_violations,
    run_scenario,
)
from tests.support.accuracy.twelve_weeks.scenarios import FAULT_SCENARIOS, SCENARIOS
from tests.support.public_data import DATA_DIRECTORY

# Seeds below 200 were used during development, so they are excluded here.
LAYOUT_INDEX_BY_SEED = {200: 0, 201: 0, 202: 0, 203: 1, 204: 2, 205: 3}


def tabulate_runs_to_failure() -> str:
    """Tabulate each run's results. ``RunEvaluation`` and ``AlarmTiming`` define the columns."""
    runs = {name: evaluate_run(chunks) for name, chunks in load_runs(DATA_DIRECTORY)}
    header = ["run", "rows", "lead", "lead, CV < 0.9", "lead, RMS +6 dB", "`urgent` from"]
    header += ["`watch` or `alarm` before 45%", "largest rise at the alarm", "reason at the alarm"]
    rows = [
        [
            name,
            f"{run.row_count:,}",
            *map(_format_lead, (run.pipeline, run.cv_rule, run.rms_rule)),
            "never" if run.urgent_from is None else f"{run.urgent_from:.0%}",
            f"{run.false_positive_rate:.0%}",
            f"{run.rise_db:.0f} dB",
            run.reason,
        ]
        for name, run in runs.items()
    ]
    most_influential = min(runs, key=lambda name: compute_lead_ratio(runs, excluded_run=name))
    for label, excluded_run in (
        ("geometric mean", None),
        (f"lowest mean without one run ({most_influential})", most_influential),
    ):
        ratios = [
            f"**{compute_lead_ratio(runs, rule, excluded_run):.1f}×**"
            for rule in ("pipeline", "cv_rule", "rms_rule")
        ]
        rows.append([f"**{label}**", "", *ratios, "", "", "", ""])
    return format_markdown_table(header, rows)


def tabulate_limit_sensitivity() -> str:
    """Tabulate the runs to failure with one rule's limits changed by 10%."""
    rows = [
        [f"`{name}`", *map(_summarize_runs, variants)]
        for name, variants in ablation.evaluate_scaled_limits(DATA_DIRECTORY)
    ]
    return format_markdown_table(["rule", "limits 10% lower", "limits 10% higher"], rows)


def tabulate_twelve_weeks(names: Sequence[str] = tuple(SCENARIOS)) -> str:
    """Tabulate the first day of each condition over all seeds, and list each unmet expectation."""
    rows, violation_rows = [], []
    for name in names:
        scenario = SCENARIOS[name]
        results_by_seed = {
            seed: run_scenario(name, seed, LAYOUTS[index])
            for seed, index in LAYOUT_INDEX_BY_SEED.items()
        }
        failures = [
            [name, seed, "; ".join(violations)]
            for seed, results in results_by_seed.items()
            if (violations := list_violations(name, results))
        ]
        violation_rows += failures
        first_days = [find_first_days(scenario, results) for results in results_by_seed.values()]
        deadlines = {"watch": scenario.watch_by, "alarm": scenario.alarm_by, "urgent": inf}
        cells = [
            _format_day_range([days[condition] for days in first_days], deadline)
            for condition, deadline in deadlines.items()
        ]
        if name not in FAULT_SCENARIOS:
            count = max(
                len(list_false_episodes(scenario, results)) for results in results_by_seed.values()
            )
            allowed = scenario.max_watches
            cells[0] = f"at most {count}× ({allowed}×)" if allowed else ""
        seed_count = len(results_by_seed)
        rows.append([name, f"{seed_count - len(failures)} of {seed_count}", *cells])
    header = ["scenario", "correct", "`watch` on day (limit)", "`alarm` on day (limit)"]
    tables = [format_markdown_table([*header, "`urgent` on day"], rows)]
    if violation_rows:
        tables.append(format_markdown_table(["scenario", "seed", "violation"], violation_rows))
    return "\n\n".join(tables)


def tabulate_ablation() -> str:
    """Tabulate the first three regressions that removing each rule causes."""
    seed, fallback_seed, *_ = LAYOUT_INDEX_BY_SEED
    rows = []
    for name, regressions in ablation.find_regressions(DATA_DIRECTORY, seed, fallback_seed).items():
        remainder = [f"and {len(regressions) - 3} more"] if len(regressions) > 3 else []
        rows.append([f"`{name}`", "; ".join(regressions[:3] + remainder) or "none"])
    return format_markdown_table(["removed rule", "regressions"], rows)


def tabulate_gearbox() -> str:
    """Tabulate the windows that a health model flags at loads 20 and 60."""
    rows = []
    for sensor in ("a1", "a2"):
        for gear_state in ("healthy", "broken-tooth"):
            flags = flag_unseen_loads(DATA_DIRECTORY, gear_state, sensor)
            rows.append([sensor, gear_state, len(flags), f"{flags.mean():.0%}"])
    return format_markdown_table(["sensor", "gear", "windows", "`watch` or `alarm`"], rows)


def tabulate_false_alarms(hourly_count: int = 100, continuous_count: int = 3) -> str:
    """Tabulate the conditions of that many simulated healthy machines of each kind."""
    fleets = {
        "one triaxial window per hour, for 30 days": healthy_plants.simulate_hourly_machines(
            range(hourly_count)
        ),
        "continuous, for two days": healthy_plants.simulate_continuous_machines(
            range(continuous_count)
        ),
    }
    rows = []
    for sampling, machines in fleets.items():
        counts = healthy_plants.count_conditions(machines)
        window_count = sum(counts[condition] for condition in ("unknown", "ok", "watch", "alarm"))
        flagged = [counts["machines alarm"], counts["machines watch"], counts["watch"]]
        rows.append([sampling, counts["machines"], f"{window_count:,}", *flagged])
    header = ["sampling", "machines", "windows"]
    header += ["machines in `alarm`", "machines in `watch`", "rows in `watch`"]
    return format_markdown_table(header, rows)


def _format_lead(timing: AlarmTiming) -> str:
    return f"{timing.lead:,}{' (early)' * timing.is_early}" if timing.lead else "missed"


def _summarize_runs(runs: dict[str, RunEvaluation]) -> str:
    early_count = sum(run.pipeline.is_early for run in runs.values())
    urgent_count = sum(run.is_urgent_in_time for run in runs.values())
    missed_count = sum(not run.pipeline.lead for run in runs.values())
    summary = f"{compute_lead_ratio(runs):.1f}×, {early_count} early, {urgent_count} urgent"
    return f"{summary}, {missed_count} missed" if missed_count else summary


def _format_day_range(days: list[float], deadline: float) -> str:
    """Format the range of the finite ``days``, followed by the deadline if there is one."""
    finite_days = [int(day) for day in days if day < inf]
    limits = sorted({min(finite_days), max(finite_days)}) if finite_days else []
    return "–".join(map(str, limits)) + (f" ({deadline})" if deadline < inf else "")


SECTIONS = {
    "failures": ("Bearings run to failure", tabulate_runs_to_failure),
    "limits": ("Sensitivity to the limits", tabulate_limit_sensitivity),
    "plant": ("Twelve weeks of a simulated plant", tabulate_twelve_weeks),
    "ablation": ("Removal of each rule", tabulate_ablation),
    "gearbox": ("A gearbox at unseen loads", tabulate_gearbox),
    "healthy": ("Simulated healthy machines", tabulate_false_alarms),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=SECTIONS, help="default: all")
    for section in parser.parse_args().sections or SECTIONS:
        title, tabulate = SECTIONS[section]
        print_section(title, tabulate())
