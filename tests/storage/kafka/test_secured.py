"""A broker that requires TLS, a login and the ACLs that docs/operations.md lists."""

import re
import time
from contextlib import closing
from pathlib import Path

import pytest
from kafka import OffsetAndMetadata, TopicPartition
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from judder.gateway import Gateway
from judder.records.times import MINUTE
from judder.services.coverage.retention_check import RetentionCheck
from judder.settings import Settings
from judder.simulation import Fault, RotatingMachine, Sampling
from judder.storage.kafka.clients import call_admin, open_admin
from judder.storage.kafka.retention import SizeEstimator, trim_chunk_topic
from judder.storage.kafka.topics import set_up_topics
from tests.support.reference_run import (
    compute_reference_results,
    find_alarm_differences,
    find_row_differences,
)
from tests.support.servers import IsolatedSite, LocalStack, reserve_ports, start_stack_or_skip

PASSWORD = "c0rrect-h0rse"
SECURITY_PAGE = Path(__file__).parents[3] / "docs" / "operations.md"
ACL_TABLE_ROW = re.compile(
    r"^\| (\w+) \| (topic|group) `judder(\S*)` \| ([\w, ]+) \|$", re.MULTILINE
)
# The tests administer the broker through the plaintext listener.
PROPERTIES = """
listeners=PLAINTEXT://127.0.0.1:{0},CONTROLLER://127.0.0.1:{1},SECURE://127.0.0.1:{port}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location={certificate}
sasl.enabled.mechanisms=SCRAM-SHA-512,SCRAM-SHA-256,PLAIN
listener.name.secure.scram-sha-512.sasl.jaas.config={scram} required;
listener.name.secure.scram-sha-256.sasl.jaas.config={scram} required;
listener.name.secure.plain.sasl.jaas.config={plain} required user_worker="{password}";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
"""


@pytest.fixture(scope="module")
def secured(tmp_path_factory, certificate):
    directory = tmp_path_factory.mktemp("secured")
    stack = LocalStack(directory)
    *stack.ports, stack.secure_port = reserve_ports(5)
    properties = PROPERTIES.format(
        *stack.ports,
        port=stack.secure_port,
        certificate=certificate,
        password=PASSWORD,
        scram="org.apache.kafka.common.security.scram.ScramLoginModule",
        plain="org.apache.kafka.common.security.plain.PlainLoginModule",
    )
    (directory / "kafka-extra.properties").write_text(properties)
    yield from start_stack_or_skip(stack)


@pytest.fixture
def site(secured, tmp_path):
    with IsolatedSite(secured.env, tmp_path) as site, closing(open_admin(site.settings)) as admin:
        grants = ACL_TABLE_ROW.findall(SECURITY_PAGE.read_text())
        for user in {user for user, *_ in grants}:
            for mechanism in (ScramMechanism.SCRAM_SHA_512, ScramMechanism.SCRAM_SHA_256):
                credential = UserScramCredentialUpsertion(user, mechanism, PASSWORD)
                admin.alter_user_scram_credentials([credential])
        admin.create_acls(
            [
                ACL(
                    f"User:{user}",
                    "*",
                    ACLOperation[operation.replace("Configs", "_Configs").upper()],
                    ACLPermissionType.ALLOW,
                    ResourcePattern(ResourceType[kind.upper()], site.settings.prefix + name),
                )
                for user, kind, name, operations in grants
                for operation in operations.split(", ")
            ]
        )
        yield site


@pytest.fixture
def login(secured, site, certificate):
    """A function that returns a user's environment, with ``JUDDER_KAFKA_*`` overrides."""
    return lambda user, **overrides: (
        site.env
        | {
            "JUDDER_KAFKA": f"127.0.0.1:{secured.secure_port}",
            "JUDDER_KAFKA_CA": str(certificate),
            "JUDDER_KAFKA_USER": user,
            "JUDDER_KAFKA_PASSWORD": PASSWORD,
        }
        | {f"JUDDER_KAFKA_{name.upper()}": value for name, value in overrides.items()}
    )


def test_the_documented_acls_permit_trimming_and_the_retention_check(site, login, caplog):
    set_up_topics(site.settings, retention_bytes=10**6)
    site.send([{"key": b"pump", "value": bytes(100_000), "partition": 0}] * 20)
    offsets = {TopicPartition(f"{site.settings.prefix}.chunks", 0): OffsetAndMetadata(12, "", -1)}
    call_admin(
        site.settings, lambda admin: admin.alter_group_offsets(site.settings.prefix, offsets)
    )
    worker_settings = Settings.from_environment(login("worker"))
    with closing(SizeEstimator(worker_settings)) as estimator:
        site.wait_until(
            lambda: trim_chunk_topic(worker_settings, estimator) or len(site.read("chunks")) < 20
        )
    for role in ("notifier", "operator"):
        with closing(RetentionCheck(Settings.from_environment(login(role)))) as check:
            assert check.find_blind_spots(time.time_ns()), caplog.text


def test_each_role_works_with_the_documented_acls(site, login, judder, caplog):
    faults = (Fault("outer_race", begins=170 * MINUTE),)
    pump = RotatingMachine(sampling=Sampling(every=MINUTE, window=1024), faults=faults)
    caplog.set_level("DEBUG")
    with Gateway(settings=Settings.from_environment(login("gateway"))) as gateway:
        gateway.publish(*pump.chunks(200 * MINUTE))
    caplog.set_level("WARNING")
    site.send([{"key": b"pump", "value": b"nonsense"}])
    workers = [
        site.start_worker(env=login("worker", mechanism=mechanism))
        for mechanism in ("", "SCRAM-SHA-256", "PLAIN")
    ]
    site.wait_until(lambda: all("Scoring" in worker.log.read_text() for worker in workers))
    site.wait_for_rows(200)
    site.wait_until(lambda: site.read("state") and site.read("rejected"))
    notifier = site.start("notify", "--log", env=login("notifier"))
    judder("event", "pump", "ack", env=login("operator"))
    assert "pump" in judder("alarms", env=login("operator")).stdout
    assert "malformed" in judder("rejected", env=login("operator")).stdout
    judder("status", env=login("operator"))
    site.wait_until(lambda: any(b"acknowledged" in record.value for record in site.read("alarms")))
    site.wait_until(
        lambda: any(record.key.startswith(b"\0notify") for record in site.read("state"))
    )
    backfill = judder("backfill", "--run", "again", env=login("backfill"))

    expected = compute_reference_results(site)
    assert expected.alarms
    assert (
        find_row_differences(site, expected.rows) + find_alarm_differences(site, expected.alarms)
        == []
    )
    assert find_row_differences(site, expected.rows, "again") == []
    assert [process.poll() for process in (*workers, notifier)] == [None] * 4
    assert PASSWORD not in caplog.text + site.read_logs() + backfill.stdout + backfill.stderr


def test_each_connection_failure_names_its_cause_without_the_password(site, login, secured):
    hostname_env = {"JUDDER_KAFKA": f"localhost:{secured.secure_port}"}
    failures = [
        (login("worker", password="wr0ng-h0rse"), "JUDDER_KAFKA_PASSWORD"),
        (login("worker", ca=""), "JUDDER_KAFKA_CA"),
        (login("worker") | hostname_env, "Hostname mismatch"),
        (login("worker", tls="off"), "JUDDER_KAFKA_TLS"),
        (login("gateway"), "TopicAuthorizationFailed"),
        (login("worker"), "GroupAuthorizationFailed"),
    ]
    with closing(open_admin(site.settings)) as admin:
        group = ResourcePattern(ResourceType.GROUP, site.settings.prefix)
        denied = ACL("User:worker", "*", ACLOperation.READ, ACLPermissionType.DENY, group)
        admin.create_acls([denied])
    workers = [(site.start_worker(env=env), keyword) for env, keyword in failures]

    for worker, keyword in workers:
        assert worker.wait(120) == 1
        assert keyword in worker.log.read_text()
    assert not re.search("h0rse|Traceback", site.read_logs())


def test_missing_describe_configs_permission_is_not_reported_as_misconfiguration(
    site, login, judder
):
    state = ResourcePattern(ResourceType.TOPIC, site.settings.get_topic_name("state"))
    denied = ACL("User:worker", "*", ACLOperation.DESCRIBE_CONFIGS, ACLPermissionType.DENY, state)
    with closing(open_admin(site.settings)) as admin:
        admin.create_acls([denied])

    error = judder("worker", env=login("worker"), status=1).stderr

    assert re.search(f"DescribeConfigs.*{site.settings.get_topic_name('state')}", error)
    assert "ACLs" in error
