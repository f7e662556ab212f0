"""``judder setup`` on a broker whose policy forbids small segments, as a managed service's may."""

import shutil
import subprocess

import psutil
import pytest

from judder.storage.kafka.topics import check_topics
from tests.support.servers import IsolatedSite

POLICY_SOURCE = """
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

public class Policy implements CreateTopicPolicy, AlterConfigPolicy {
    public void validate(CreateTopicPolicy.RequestMetadata request) { check(request.configs()); }
    public void validate(AlterConfigPolicy.RequestMetadata request) { check(request.configs()); }
    public void configure(Map<String, ?> settings) {}
    public void close() {}

    private void check(Map<String, String> config) {
        if (Long.parseLong(config.getOrDefault("segment.bytes", "52428800")) < 52428800)
            throw new PolicyViolationException("segment.bytes is too small");
    }
}
"""


@pytest.mark.skipif(not shutil.which("javac"), reason="the broker's policy needs javac")
def test_setup_omits_segment_sizes_that_the_broker_forbids(dedicated_stack, judder, tmp_path):
    broker_command = psutil.Process(
        int((dedicated_stack.directory / "kafka.pid").read_text())
    ).cmdline()
    class_path = broker_command[broker_command.index("-cp") + 1]
    (tmp_path / "Policy.java").write_text(POLICY_SOURCE)
    compile_command = [
        "javac",
        "-cp",
        class_path,
        "-d",
        dedicated_stack.directory / "plugins",
        "Policy.java",
    ]
    subprocess.run(compile_command, cwd=tmp_path, check=True)
    properties = "create.topic.policy.class.name=Policy\nalter.config.policy.class.name=Policy\n"
    (dedicated_stack.directory / "kafka-extra.properties").write_text(properties)
    dedicated_stack.run("stop", "kafka")
    dedicated_stack.run("start", "kafka")

    with IsolatedSite(dedicated_stack.env, tmp_path, partitions=None) as site:
        judder("setup", env=site.env)
        judder("setup", "--retention-size", "32MB", env=site.env)

        site.wait_until(lambda: check_topics(site.settings).retention_bytes == 32_000_000)
        assert int(check_topics(site.settings).config["segment.bytes"]) >= 52_428_800
