"""Compares a site's stored results with those of one pipeline that runs without any fault."""

import math
from itertools import islice

import msgspec

from judder.pipeline.pipeline import Pipeline
from judder.records.alarm import decode_alarm
from judder.records.results import Results
from judder.registry.topic import Registry
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.reader import read_topic


def compute_reference_results(site):
    """Score the site's chunk topic in this process, and return the rows and alarm changes."""
    records = read_topic(site.settings, site.settings.get_topic_name("chunks"))
    reference = Results()
    with Registry(site.settings) as registry:
        pipeline = Pipeline(registry.catalog)
        while batch := list(islice(records, 1000)):
            entries, _ = decode_records(batch)
            results = pipeline.process(entries)
            reference.rows += results.rows
            reference.alarms += results.alarms
    return reference


def read_stored_rows(site, run="live"):
    """Return the run's rows in InfluxDB, keyed by machine, sensor and time."""
    machines = site.query("SHOW TAG VALUES FROM health WITH KEY = machine")
    query = "SELECT * FROM health WHERE run = $run AND machine = $machine"
    return {
        (row["machine"], row["sensor"], row["time"]): row
        for machine in machines
        for row in site.query(query, {"run": run, "machine": machine["value"]})
    }


def find_row_differences(site, expected_rows, run="live"):
    """Return a description of each stored row that is missing, different or unexpected."""
    stored_rows, differences = read_stored_rows(site, run), []
    for expected in expected_rows:
        key = (expected.machine, expected.sensor, expected.time)
        actual = stored_rows.pop(key, None)
        if expected.rate is None:
            expected = msgspec.structs.replace(expected, stream="values")
        if actual is None:
            differences.append(f"row {key} is missing")
        elif mismatches := _find_field_mismatches(expected, actual):
            differences.append(f"row {key}: {mismatches}")
    return differences + [f"row {key} is unexpected" for key in stored_rows]


def find_alarm_differences(site, expected_changes):
    """Return a description of each alarm change that is missing, different or unexpected.

    This checks both the alarms topic and InfluxDB. Duplicates are allowed.
    """
    expected_by_id = {change.id: change for change in expected_changes}
    topic_changes = [decode_alarm(record.value) for record in site.read("alarms")]
    topic_ids = {change.id for change in topic_changes}
    stored_ids = {
        row["id"] for row in site.query("SELECT id FROM alarms WHERE run = 'live' AND id != ''")
    }
    return [
        *(f"alarm {id} is not on the topic" for id in expected_by_id.keys() - topic_ids),
        *(f"alarm {id} differs in the database" for id in expected_by_id.keys() ^ stored_ids),
        *(
            f"{change} is unexpected, or differs from the reference"
            for change in topic_changes
            if change.id not in expected_by_id
            or _find_field_mismatches(expected_by_id[change.id], msgspec.structs.asdict(change))
        ),
    ]


def _find_field_mismatches(expected_struct, actual_fields):
    return {
        name: (expected, actual_fields.get(name))
        for name, expected in msgspec.structs.asdict(expected_struct).items()
        if not _is_equal(expected, actual_fields.get(name))
    }


def _is_equal(expected, actual):
    if isinstance(expected, float) and actual is not None:
        return math.isclose(expected, actual, rel_tol=1e-6, abs_tol=1e-9)
    return expected == actual
