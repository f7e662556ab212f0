"""Compares the tables of the manual with the definitions in the code."""

import inspect
import json
import re
from dataclasses import fields
from typing import get_args

import msgspec
import numpy as np
import pytest

from judder.assets.fields import ASSET_FIELDS
from judder.console.app import build_app
from judder.console.openapi import build_openapi_document
from judder.gateway import Feed, Gateway
from judder.gateway.mapping import map_file
from judder.notifier.notice import NoticeKind
from judder.pipeline.limits.rules import build_rule_table
from judder.pipeline.policy import POLICY
from judder.records import drivetrain, machine_settings
from judder.records.chunk import Chunk, Event
from judder.records.literals import EVENT_TYPES, FAULT_NAMES, OPERATING_STATES
from judder.records.machine_settings import Limits
from judder.records.overall_values import OverallValues
from judder.records.rejection import Rejection
from judder.settings import Settings
from judder.simulation import Fault, RotatingMachine
from tests.support.doc_pages import read_page, run_script
from tests.support.worker_process import WorkerProcess


def read_table_rows(page):
    """Return the cells of each table row of `page`."""
    lines = read_page(page).splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line[:2] == "| "]


def find_code_spans(text):
    return set(re.findall(r"`([^`\n]+)`", text))


def read_table_keys(page):
    """Return the names in the first column of the tables of `page`."""
    return find_code_spans(" ".join(row[0] for row in read_table_rows(page)))


def list_keys(*structs):
    """Return the stored names of the fields of `structs`, apart from the internal one."""
    names = {field.encode_name for struct in structs for field in msgspec.structs.fields(struct)}
    return names - {"ignored_keys"}


def list_rule_names():
    return {
        rule.name
        for limits in (Limits(), Limits(velocity_alarm=1, rms_alarm=1))
        for rule in build_rule_table(limits, None, (), POLICY.continuous, POLICY).rules
    }


@pytest.mark.parametrize(
    ("page", "expected_keys"),
    [
        ("reference/settings.md", {f"JUDDER_{field.name.upper()}" for field in fields(Settings)}),
        ("reference/asset-lists.md", {*ASSET_FIELDS, "bearings"}),
        ("reference/records.md#rejections", list_keys(Rejection)),
        ("reference/notifications.md#kinds-of-notice", set(get_args(NoticeKind)) - {"test"}),
        ("operations.md#events", set(EVENT_TYPES)),
        ("methods.md#rules", list_rule_names()),
        ("methods.md#states", set(OPERATING_STATES) - {"silent", "retired"}),
        ("methods.md#named-faults", set(FAULT_NAMES) - {"chatter"} | {"fault"}),
    ],
)
def test_table_lists_exactly_the_names_in_the_code(page, expected_keys):
    assert read_table_keys(f"docs/{page}") == expected_keys


@pytest.mark.parametrize(
    ("page", "structs"),
    [
        ("records.md#chunk", [Chunk]),
        ("records.md#values", [OverallValues]),
        ("records.md#event", [Event]),
        (
            "plant-file.md",
            [
                machine_settings.MachineSettings,
                machine_settings.SensorSettings,
                machine_settings.Limits,
                machine_settings.Band,
                drivetrain.Bearing,
                *get_args(drivetrain.Component),
                machine_settings.Gear,
                machine_settings.Belt,
            ],
        ),
        (
            "mqtt.md#the-map",
            [
                map_file.MessageTable,
                map_file.ValueTable,
                map_file.TimeTable,
                map_file.WaveformTable,
                map_file.DeviceTable,
            ],
        ),
    ],
)
def test_page_names_every_key(page, structs):
    common_keys = {"v", "machine", "time"} if page.startswith("records.md") else set()
    documented_keys = find_code_spans(read_page(f"docs/reference/{page}")) | common_keys
    assert list_keys(*structs) - documented_keys == set()


def test_default_settings_are_as_documented():
    defaults = {f"JUDDER_{field.name.upper()}": field.default for field in fields(Settings)}
    for variables, _, default in read_table_rows("docs/reference/settings.md"):
        for variable in find_code_spans(variables):
            assert not defaults[variable] or default == f"`{defaults[variable]}`", variable


def test_gateway_calls_have_the_documented_parameters():
    functions = {"Gateway": Gateway, "feed.write": Feed.write}
    for call in read_table_keys("docs/reference/gateway.md"):
        name, parameters = re.fullmatch(r"([\w.]+)\((.*)\)", call).groups()
        signature = inspect.signature(functions.get(name) or getattr(Gateway, name))
        assert set(re.findall(r"\w+", parameters)) == set(signature.parameters) - {"self"}, name


def test_http_endpoints_are_those_of_the_openapi_document():
    paths = build_openapi_document(build_app(Settings()))["paths"]
    endpoints = {
        f"{method.upper()} {path}" for path, methods in paths.items() for method in methods
    }
    assert read_table_keys("docs/reference/http-api.md") == endpoints


@pytest.mark.slow
def test_analyze_json_has_the_documented_keys(tmp_path):
    np.save(tmp_path / "pump.npy", RotatingMachine(faults=(Fault("outer_race"),)).windows(1)[0])
    command = "judder analyze pump.npy --rate 10000 --unit g --rpm 2970 --json 2>/dev/null"
    [machine] = json.loads(run_script(command, tmp_path))["machines"]
    section = "docs/reference/command-output.md#judder-analyze"
    assert read_table_keys(section) == set(machine)
    assert {*machine["findings"][0], *machine["sensors"][0]} <= find_code_spans(read_page(section))


def test_status_json_has_the_documented_keys(site, tmp_path):
    status = json.loads(run_script("judder status --json", tmp_path, **site.env))
    assert read_table_keys("docs/reference/command-output.md#judder-status") == set(status)


def test_worker_serves_the_documented_metrics(site):
    metrics = {name for name in WorkerProcess(site).read_metrics() if name.startswith("judder_")}
    assert read_table_keys("docs/operations.md#monitoring-a-worker") == metrics
