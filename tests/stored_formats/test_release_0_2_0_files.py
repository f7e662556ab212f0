"""The records, plant file, spool, users file and backup that release 0.2.0 stored still decode."""

import shutil
from contextlib import closing

import numpy as np
import pytest

from judder.console.security.authentication import Authenticator
from judder.console.security.users import UsersFile
from judder.errors import RecordError
from judder.gateway.spool import DiskSpool
from judder.records.alarm import decode_alarm, encode_alarm
from judder.records.backfill_journal import decode_journal_entry, encode_journal_entry
from judder.records.backup_file import read_backup
from judder.records.model_file import decode_model, read_model
from judder.records.move import decode_move, encode_move
from judder.records.plant import read_plant
from judder.records.registry_entry import (
    build_learned_key,
    decode_registry_entry,
    encode_registry_entry,
)
from judder.records.rejection import decode_rejection, encode_rejection
from judder.records.unreadable_message import decode_unreadable
from judder.records.wire import decode_keyed_record, encode_record
from tests.support.release_fixtures import (
    RELEASE_0_2_0,
    assert_has_fields,
    read_expected,
    summarize_bytes,
)

RECORDS = read_expected("records")
CHUNK_TOPIC_PREFIXES = ("chunk", "values", "event")
# The decoder and the encoder of each other format, by the first prefix that its file name has.
CODECS = {
    "alarm": (decode_alarm, encode_alarm),
    "backfill": (decode_journal_entry, encode_journal_entry),
    "registry-move": (decode_move, encode_move),
    "registry": (decode_registry_entry, encode_registry_entry),
    "rejection": (decode_rejection, encode_rejection),
}


def list_record_files(*prefixes):
    return [name for name in RECORDS if name.startswith(prefixes)]


def read_record_file(name):
    return (RELEASE_0_2_0 / "records" / name).read_bytes()


def test_every_record_file_is_tested():
    names = {path.name for path in (RELEASE_0_2_0 / "records").iterdir()} - {"expected.json"}
    assert set(list_record_files(*CHUNK_TOPIC_PREFIXES, *CODECS, "unreadable")) == names


@pytest.mark.parametrize("name", list_record_files(*CHUNK_TOPIC_PREFIXES))
def test_chunk_topic_record_decodes_to_its_fields(name):
    data, expected = read_record_file(name), RECORDS[name]
    record = decode_keyed_record(expected["key"].encode(), data)

    fields = expected["fields"] | expected["fields"].get("values", {})
    # Where JSON has RFC 3339 text, the expected nanoseconds are given separately.
    fields |= {key: expected[key] for key in ("time", "until") if key in expected}
    assert_has_fields(
        record, {key: fields[key] for key in fields.keys() - {"v", "values", "samples"}}
    )
    assert record.ignored_keys == ()
    if ramp := expected.get("samples"):
        samples = np.frombuffer(record.samples, f"<{record.dtype}")
        expected_samples = ramp["first"] + ramp["step"] * np.arange(ramp["count"])
        np.testing.assert_allclose(samples, expected_samples, rtol=1e-6)  # an export rounds
    if name.endswith(".msgpack"):
        assert encode_record(record) == data


@pytest.mark.parametrize("name", list_record_files(*CODECS))
def test_record_decodes_to_its_fields_and_encodes_to_the_same_bytes(name):
    decode, encode = next(codec for prefix, codec in CODECS.items() if name.startswith(prefix))
    data = read_record_file(name)
    assert_has_fields(decode(data), RECORDS[name]["fields"])
    assert encode(decode(data)) == data


@pytest.mark.parametrize("name", list_record_files("unreadable"))
def test_unreadable_message_is_rejected_with_its_topic_and_keeps_its_payload(name):
    data, expected = read_record_file(name), RECORDS[name]
    with pytest.raises(RecordError, match=expected["fields"]["unreadable"]["topic"]):
        decode_keyed_record(None, data)
    payload = decode_unreadable(data).payload
    assert (payload and payload.hex()) == expected.get("payload_hex")


def test_registry_entries_contain_their_model_or_plant_file():
    for name in ("registry-model.msgpack", "registry-learned.msgpack"):
        model = decode_model(decode_registry_entry(read_record_file(name)).model)
        assert model == read_model(RELEASE_0_2_0 / RECORDS[name]["model_file"])
    plant = decode_registry_entry(read_record_file("registry-plant.msgpack"))
    assert plant.decompress_text().encode() == (RELEASE_0_2_0 / "plant/plant.toml").read_bytes()


def test_derived_kafka_keys_are_unchanged():
    learned = decode_registry_entry(read_record_file("registry-learned.msgpack"))
    keys = {
        "registry-learned.msgpack": build_learned_key(
            learned.machine, decode_model(learned.model).id
        ).decode(),
        "registry-move.json": decode_move(read_record_file("registry-move.json")).key.decode(),
    } | {
        name: decode_rejection(read_record_file(name)).origin
        for name in list_record_files("rejection")
    }
    assert keys == {name: RECORDS[name]["key"] for name in keys}


def test_plant_file_resolves_to_the_same_settings():
    assert_has_fields(read_plant(RELEASE_0_2_0 / "plant/plant.toml"), read_expected("plant"))


def test_spool_yields_its_unsent_records_in_order(tmp_path):
    expected = [
        (
            record["key"] and record["key"].encode(),
            record["time"],
            record["is_event"],
            (RELEASE_0_2_0 / record["value_file"]).read_bytes(),
        )
        for record in read_expected("spool")["unsent"]
    ]
    shutil.copytree(RELEASE_0_2_0 / "spool/directory", tmp_path / "spool")
    with closing(DiskSpool(tmp_path / "spool")) as spool:
        assert [record for _, record in spool.iter_pending()] == expected


def test_users_file_accepts_its_passwords_and_tokens(tmp_path):
    authenticator = Authenticator(
        UsersFile(shutil.copy(RELEASE_0_2_0 / "users/users.json", tmp_path))
    )
    expected = read_expected("users")
    for login in expected["logins"]:
        credential = authenticator.verify_password(login["name"], login["password"], "127.0.0.1")
        assert (credential.name, credential.role) == (login["name"], login["role"])
        assert authenticator.verify_password(login["name"], "another", "127.0.0.1") is None
    for token in expected["tokens"]:
        caller = authenticator.authenticate_token(token["token"])
        assert (caller.name, caller.role) == (token["name"], token["role"])


def summarize_texts(item):
    """Summarize the binary fields that `expected.json` gives as text, like all other bytes."""
    summaries = {
        key: summarize_bytes(item[key].encode())
        for key in ("key", "value")
        if isinstance(item.get(key), str)
    }
    if "lines" in item:
        summaries["lines"] = [summarize_bytes(line.encode()) for line in item["lines"]]
    return item | summaries


def test_backup_decodes_to_all_of_its_items():
    expected = read_expected("backup")
    with (RELEASE_0_2_0 / "backup/site.backup").open("rb") as file:
        header, items = read_backup(file)
        assert_has_fields(header, expected["header"])
        assert_has_fields(list(items), list(map(summarize_texts, expected["items"])))
