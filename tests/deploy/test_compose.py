"""docker-compose.yml and the files that it mounts. These tests require no Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path

import pytest
import yaml

from judder.errors import JudderError
from judder.outputs.grafana import build_dashboards
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from tests.support.grafana_viewer import DashboardViewer
from tests.support.servers import IsolatedSite, reserve_ports
from tests.support.standalone_influx import start_standalone_influx

ROOT = Path(__file__).parents[2]
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]
PROVISIONING = ROOT / "deploy" / "grafana" / "provisioning"
(DATA_SOURCE,) = yaml.safe_load((PROVISIONING / "datasources/judder.yaml").read_text())[
    "datasources"
]


@pytest.fixture
def checkout(tmp_path):
    """A copy of the deployment files, so that no test creates or reads the real secrets."""
    directory = tmp_path / "a checkout"
    shutil.copytree(ROOT / "deploy", directory / "deploy", ignore=shutil.ignore_patterns("secrets"))
    shutil.copy(ROOT / "docker-compose.yml", directory)
    return directory


@pytest.fixture(scope="module")
def compose():
    for command in (["docker", "compose"], ["docker-compose"]):
        if not shutil.which(command[0]):
            continue
        if subprocess.run([*command, "version"], capture_output=True).returncode == 0:
            return command
    message = "Install Docker Compose, such as conda-forge's docker-compose. No engine is needed."
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(message)


def make_secrets(checkout):
    subprocess.run([checkout / "deploy" / "up", "--secrets-only"], check=True)
    return {
        name: (checkout / item["file"]).read_text() for name, item in COMPOSE["secrets"].items()
    }


def test_compose_accepts_the_file(compose, checkout):
    def load_services(*options):
        command = [*compose, *options, "config", "--format", "json"]
        result = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)["services"]

    default_services = load_services()
    assert default_services.keys() == {
        "kafka",
        "influxdb",
        "grafana",
        "setup",
        "worker",
        "notifier",
        "console",
    }
    assert load_services("--profile", "demo").keys() - default_services.keys() == {"demo"}
    assert {
        port["host_ip"] for item in default_services.values() for port in item.get("ports", [])
    } == {"127.0.0.1"}
    mounts = [
        mount for service in default_services.values() for mount in service.get("volumes", [])
    ]
    assert all(Path(mount["source"]).is_dir() for mount in mounts if mount["type"] == "bind")
    assert not {"ports", "container_name"} & default_services["worker"].keys()


def test_the_console_trusts_forwarded_headers_from_the_compose_network():
    [network] = COMPOSE["networks"]["default"]["ipam"]["config"]
    assert network["subnet"] in SERVICES["console"]["environment"]["FORWARDED_ALLOW_IPS"]


def test_servers_have_pinned_images_health_checks_and_volumes():
    for name in ("kafka", "influxdb", "grafana"):
        assert re.fullmatch(r".+:\d+\.\d+\.\d+", SERVICES[name]["image"])
        assert SERVICES[name]["healthcheck"]["test"]
        assert SERVICES[name]["volumes"][0].split(":")[0] in COMPOSE["volumes"]
    assert SERVICES["grafana"]["environment"]["GF_PLUGINS_PREINSTALL_AUTO_UPDATE"] == "false"


def test_each_service_mounts_exactly_the_secrets_that_it_reads():
    for name, service in SERVICES.items():
        text = json.dumps([service, DATA_SOURCE if name == "grafana" else ""])
        assert set(re.findall(r"/run/secrets/([\w-]+)", text)) == set(service.get("secrets", []))
        assert not [key for key in service["environment"] if key.endswith(("PASSWORD", "TOKEN"))]


def test_every_judder_variable_is_a_setting():
    setting_variables = {f"JUDDER_{field.name.upper()}" for field in fields(Settings)}
    used_variables = {key for service in SERVICES.values() for key in service["environment"]}
    assert {
        key.removesuffix("_FILE")
        for key in used_variables - setting_variables
        if key.startswith("JUDDER_")
    } <= setting_variables


def test_secrets_are_random_private_and_generated_once(checkout):
    secrets = make_secrets(checkout)
    assert make_secrets(checkout) == secrets
    assert secrets.pop("notify-urls") == secrets.pop("heartbeat-url") == ""
    assert len(set(secrets.values())) == len(secrets)
    assert all(re.fullmatch("[0-9a-f]{36}", secret) for secret in secrets.values())
    assert (checkout / "deploy" / "secrets").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("status", [0, 1])
def test_up_prints_the_login_only_once_compose_has_started(checkout, tmp_path, status):
    docker = tmp_path / "docker"
    docker.write_text(f'#!/bin/sh\n[ "$2" = version ] || {{ echo "ran $*"; exit {status}; }}\n')
    docker.chmod(0o755)
    result = subprocess.run(
        [checkout / "deploy" / "up", "--demo", "--scale", "worker=2"],
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == status
    assert "ran compose --profile demo up --detach --build --wait --scale worker=2" in result.stdout
    assert (f"admin / {make_secrets(checkout)['grafana-admin']}" in result.stdout) == (status == 0)


def test_up_rejects_compose_version_1(checkout, tmp_path):
    for name, script in {"docker": "exit 1", "docker-compose": "echo 1.29.2"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = subprocess.run([checkout / "deploy" / "up"], env=env, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "Compose 2 or later" in result.stderr


def test_services_bypass_the_proxy_for_internal_hosts():
    for name in SERVICES.keys() - {"kafka"}:
        environment = SERVICES[name]["environment"]
        assert environment["no_proxy"] == environment["NO_PROXY"]
        assert {"influxdb", "127.0.0.1"} <= set(environment["no_proxy"].split(","))
    assert SERVICES["grafana"]["healthcheck"]["test"][1:4] == ["wget", "-Y", "off"]


def test_provisioned_dashboards_match_the_generated_ones(tmp_path):
    subprocess.run([sys.executable, "-m", "judder.outputs.grafana", tmp_path], check=True)
    for dashboard in build_dashboards():
        name = f"{dashboard['uid']}.json"
        assert json.loads((tmp_path / name).read_text()) == dashboard
        assert json.loads((ROOT / "deploy/grafana/dashboards" / name).read_text()) == dashboard, (
            "Run: python -m judder.outputs.grafana deploy/grafana/dashboards"
        )
        assert {panel["datasource"]["uid"] for panel in dashboard["panels"]} == {DATA_SOURCE["uid"]}
    (provider,) = yaml.safe_load((PROVISIONING / "dashboards/judder.yaml").read_text())["providers"]
    mount = f"./deploy/grafana/dashboards:{provider['options']['path']}:ro"
    assert mount in SERVICES["grafana"]["volumes"]


def test_compose_commands_and_settings_populate_the_dashboards(
    stack, checkout, tmp_path, dead_address
):
    """Run the services as processes. Only addresses, topics and the database name differ."""
    secrets, server = make_secrets(checkout), SERVICES["influxdb"]["environment"]
    with ExitStack() as exit_stack:
        port = exit_stack.enter_context(start_standalone_influx(tmp_path / "db", server))
        url = f"http://127.0.0.1:{port}"
        admin = {"JUDDER_INFLUX_USER": "admin", "JUDDER_INFLUX_PASSWORD": secrets["influx-admin"]}
        InfluxDatabase(Settings(influx_url=url)).query(
            f"CREATE USER admin WITH PASSWORD '{secrets['influx-admin']}' WITH ALL PRIVILEGES"
        )
        server_env = stack | {"JUDDER_INFLUX_URL": url}
        site = exit_stack.enter_context(IsolatedSite(server_env | admin, tmp_path, partitions=None))
        site.influx.create_database()
        for user, secret, privilege in [("USER", "writer", "ALL"), ("READ_USER", "reader", "READ")]:
            name, password = server[f"INFLUXDB_{user}"], secrets[f"influx-{secret}"]
            site.query(f"CREATE USER \"{name}\" WITH PASSWORD '{password}'")
            site.query(f'GRANT {privilege} ON {site.settings.influx_db} TO "{name}"')
        listen, console = (f"127.0.0.1:{port}" for port in reserve_ports(2))

        def start_service(name):
            text = json.dumps(SERVICES[name]["environment"])
            text = re.sub(r"(?:\$\{\w+:-)+(.*?)\}+", r"\1", text)
            env = json.loads(text.replace("/run/secrets", str(checkout / "deploy" / "secrets")))
            env |= server_env | {"JUDDER_WORKER_LISTEN": listen, "JUDDER_SERVE_LISTEN": console}
            return site.start(*SERVICES[name]["command"], env=env)

        assert start_service("setup").wait(180) == 0, site.read_logs()
        services = [start_service(name) for name in ("worker", "notifier", "demo", "console")]
        _, _, *check = SERVICES["worker"]["healthcheck"]["test"]
        check = [sys.executable, *(part.replace("127.0.0.1:9419", listen) for part in check)]
        proxy_env = {"http_proxy": f"http://{dead_address}"}
        proxy_env["no_proxy"] = SERVICES["worker"]["environment"]["no_proxy"]
        site.wait_until(
            lambda: subprocess.run(check, capture_output=True, env=proxy_env).returncode == 0,
            "health",
        )

        login = {"influx_user": DATA_SOURCE["user"], "influx_password": secrets["influx-reader"]}
        grafana = InfluxDatabase(replace(site.settings, **login))

        def list_fleet_machines():
            return {
                row["machine"]
                for row in DashboardViewer(grafana, "fleet").get_table_rows("Machines, worst first")
            }

        site.wait_until(
            lambda: {"pump-1", "pump-2", "fan-1"} <= list_fleet_machines(), "the fleet", 600
        )
        site.wait_until(lambda: "pump-2" in services[1].log.read_text(), "a notification")
        with pytest.raises(JudderError, match="403"):
            grafana.query("DROP MEASUREMENT health")
        assert [service.poll() for service in services] == [None] * 4, site.read_logs()
        _, _, *check = SERVICES["console"]["healthcheck"]["test"]
        check = [sys.executable, *(part.replace("127.0.0.1:8420", console) for part in check)]
        site.wait_until(lambda: subprocess.run(check, env=proxy_env).returncode == 0, "the console")
