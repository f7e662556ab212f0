"""The class of a trained model in alarm changes, statuses, notices and events."""

from functools import cache
from itertools import batched

import pytest

from judder.notifier.alarm_notices import AlarmNotices
from judder.notifier.message import NotificationMessage
from judder.pipeline.catalog import Catalog
from judder.pipeline.diagnosis.trained.training import train_diagnosis
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import Event, LogEntry
from judder.records.machine_settings import Limits, MachineSettings
from judder.records.plant import Plant
from judder.records.times import HOUR
from judder.simulation import Fault, RotatingMachine
from tests.support.pipeline_driver import make_chunks

HEALTHY, DAMAGED = RotatingMachine(), RotatingMachine(faults=(Fault("outer_race"),))


@cache
def train_model(every=0):
    classes = {"good": HEALTHY.windows(20), "spalled": DAMAGED.windows(20)}
    chunks = {name: [make_chunks(windows)] for name, windows in classes.items()}
    return train_diagnosis(chunks, "spectrum", every).model


def create_catalog(model):
    limit = (HEALTHY.windows(1).std() + DAMAGED.windows(1).std()) / 2
    return Catalog.from_plant(Plant(MachineSettings(limits=Limits(rms_alarm=limit))), [model])


def make_entries():
    """Return five healthy windows, followed by ten damaged ones."""
    chunks = make_chunks([*HEALTHY.windows(5), *DAMAGED.windows(10)], interval=HOUR)
    return [LogEntry(chunk, chunk.time) for chunk in chunks]


def test_alarm_and_summary_have_the_class_at_any_batch_size():
    entries, outputs = make_entries(), []
    repair = Event("pump", entries[-1].appended + 1, "repaired", fault="worn bearing")
    entries.append(LogEntry(repair, repair.time))
    for batch_size in (1, len(entries)):
        pipeline = Pipeline(create_catalog(train_model()))
        results = [pipeline.process(batch) for batch in batched(entries, batch_size, strict=True)]
        outputs.append(
            [
                [item for result in results for item in getattr(result, name)]
                for name in ("alarms", "machines", "annotations")
            ]
        )
    assert outputs[0] == outputs[1]
    changes, summaries, annotations = outputs[0]
    assert (changes[0].change, changes[0].diagnosis) == ("raised", "spalled")
    assert changes[0].confidence == pytest.approx(1, abs=0.05)
    assert summaries[-2].diagnosis == "spalled"
    assert (annotations[-1].fault, annotations[-1].diagnosis) == ("worn bearing", "spalled")


def test_notice_has_the_class():
    notices = AlarmNotices()
    for change in Pipeline(create_catalog(train_model())).process(make_entries()).alarms:
        notices.add_change(change, change.time)
    message = NotificationMessage([item.notice for item in notices], "off")
    assert "spalled (confidence 100%)" in message.format_body(1000)
    assert message.to_payload()[0]["diagnosis"] == "spalled"


def test_statuses_retain_the_class_until_the_model_is_deactivated():
    entries, model = make_entries(), train_model(every=100 * HOUR)
    catalog = create_catalog(model)
    catalog.activate(entries[4].appended, "all", "", model.id, None)
    pipeline = Pipeline(catalog)
    for batch, expected in ((entries[:4], "good"), (entries[4:5], None)):
        results = pipeline.process(batch)
        assert results.rows[-1].diagnosis is None
        assert results.sensor_statuses[0].diagnosis == expected
        assert results.machine_statuses[0].diagnosis == expected
