"""Measures the effect of removing a rule, and of changing a rule's limits by 10%."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from judder.pipeline.limits.rules import build_rule_table, is_fixed_limit
from judder.pipeline.policy import POLICY
from judder.records.machine_settings import Limits
from tests.support.accuracy.gearbox import flag_unseen_loads
from tests.support.accuracy.runs_to_failure import RunEvaluation, evaluate_run, load_runs
from tests.support.accuracy.twelve_weeks.evaluation import (
    LAYOUTS,
    build_scenario_input,
    list_violations,
)
from tests.support.accuracy.twelve_weeks.scenarios import FAULT_SCENARIOS
from tests.support.pipeline_driver import create_pipeline, feed_records

SCALED_RULES = ("band", "overall", "impacts", "shaft", "severe")


def find_regressions(data_directory: Path, seed: int, fallback_seed: int) -> dict[str, list[str]]:
    """Describe what gets worse without each rule.

    The inputs are the runs to failure, the gearbox, and the fault scenarios of the twelve-week
    plant with ``seed``. A rule with no regression is also tested on ``fallback_seed``.
    """
    variants = _build_ablation_options()
    recordings = dict(load_runs(data_directory))
    reference_runs = _evaluate_runs(recordings)
    regressions = {name: [] for name in variants}
    for name, options in variants.items():
        for run_name, run in _evaluate_runs(recordings, **options).items():
            regressions[name] += [
                f"{run_name}: {text}" for text in _compare_runs(reference_runs[run_name], run)
            ]
        if flag_unseen_loads(data_directory, "broken-tooth", **options).mean() < 0.95:
            regressions[name].append("the broken gear is `ok`")
    for name, violation in _find_plant_violations(seed, variants):
        regressions[name].append(violation)
    unaffected = {name: options for name, options in variants.items() if not regressions[name]}
    for name, violation in _find_plant_violations(fallback_seed, unaffected):
        regressions[name].append(f"{violation} (seed {fallback_seed})")
    return regressions


def evaluate_scaled_limits(
    data_directory: Path,
) -> Iterator[tuple[str, list[dict[str, RunEvaluation]]]]:
    """Yield each rule's name, and the runs to failure with its limits × 0.9 and × 1.1."""
    recordings = dict(load_runs(data_directory))
    for name in SCALED_RULES:
        limits, variants = getattr(POLICY, name), []
        for factor in (0.9, 1.1):
            scaled = replace(
                limits,
                watch=factor * limits.watch,
                alarm=factor * limits.alarm,
                urgent=factor * limits.urgent,
            )
            variants.append(_evaluate_runs(recordings, policy=replace(POLICY, **{name: scaled})))
        yield name, variants


def _build_ablation_options() -> dict[str, dict]:
    """Return the pipeline options that remove each rule, keyed by the rule's name.

    Rules that apply a standard's or a user's limit are never removed.
    """
    table = build_rule_table(Limits(), None, (), POLICY.continuous, POLICY)
    return {
        rule.name: {"policy": replace(POLICY, disabled_rules=frozenset({rule.name}))}
        for rule in table.rules
        if not is_fixed_limit(rule.name)
    }


def _evaluate_runs(recordings: dict, **pipeline_options) -> dict[str, RunEvaluation]:
    return {name: evaluate_run(chunks, **pipeline_options) for name, chunks in recordings.items()}


def _compare_runs(reference: RunEvaluation, run: RunEvaluation) -> Iterator[str]:
    if run.pipeline.lead < 0.9 * reference.pipeline.lead:
        yield f"lead {run.pipeline.lead:,}, not {reference.pipeline.lead:,}"
    if run.watch_lead < 0.9 * reference.watch_lead and run.pipeline == reference.pipeline:
        yield f"`watch` {reference.watch_lead - run.watch_lead:,} rows later"
    if reference.is_urgent_in_time and not run.is_urgent_in_time:
        yield "not urgent"


def _find_plant_violations(seed: int, variants: dict[str, dict]) -> Iterator[tuple[str, str]]:
    """Yield the name of each variant that fails a fault scenario, with the first violation."""
    if not variants:
        return
    for scenario_name in FAULT_SCENARIOS:
        chunks, settings = build_scenario_input(scenario_name, seed, LAYOUTS[0])
        chunks = list(chunks)
        for name, options in variants.items():
            results = feed_records(create_pipeline(settings, **options), chunks)
            if violations := list_violations(scenario_name, results):
                yield name, f"*{scenario_name}*: {violations[0]}"
