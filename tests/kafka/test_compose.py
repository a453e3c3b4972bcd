"""docker-compose.yml, without a Docker engine: its settings and commands, run natively."""

import json
import re
import shutil
import subprocess
import urllib.request
from contextlib import ExitStack

import pytest

from tests.kafka.support import done, on_kafka, require_kafka
from tests.support import ROOT, TALLYSTICK, Cli, eventually, ndjson, require
from tools.kafka_broker import Cluster, free_ports


@pytest.fixture(scope="module")
def services():
    require(shutil.which("docker-compose"), "docker-compose")
    command = ["docker-compose", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT))["services"]


def test_the_file_is_valid_and_publishes_on_loopback_only(services):
    published = [port for service in services.values() for port in service.get("ports", [])]
    assert {(p["host_ip"], p["target"]) for p in published} == {
        ("127.0.0.1", 9092),
        ("127.0.0.1", 8400),
    }
    kafka, version = services["kafka"], services["kafka"]["image"].removeprefix("apache/kafka:")
    assert f"<version>{version}</version>" in (ROOT / "tools/pom.xml").read_text()
    assert [v["target"] for v in kafka["volumes"]] == [kafka["environment"]["KAFKA_LOG_DIRS"]]
    for name in ("worker", "server"):
        [volume] = services[name]["volumes"]
        assert f"TALLYSTICK_HOME={volume['target']}\n" in (ROOT / "Dockerfile").read_text()
        assert services[name]["depends_on"]["kafka"]["condition"] == "service_healthy"


@on_kafka
def test_its_broker_settings_and_commands_work(services, tmp_path, monkeypatch):
    require_kafka()
    ports = dict(zip(["9092", "19092", "9093", "8400"], map(str, free_ports(4)), strict=True))

    def native(text):
        text = re.sub(r"(?<=//)(?=:)|\bkafka(?=:\d)|0\.0\.0\.0", "127.0.0.1", text)
        return re.sub(r"\d+", lambda number: ports.get(number[0], number[0]), text)

    settings = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): native(value)
        for name, value in services["kafka"]["environment"].items()
        if name != "KAFKA_LOG_DIRS"
    }
    with Cluster(tmp_path, settings=settings), ExitStack() as stack:

        def start(service):
            for name, value in service["environment"].items():
                monkeypatch.setenv(name, native(value))
            process = subprocess.Popen([*TALLYSTICK, *map(native, service["command"])])
            stack.enter_context(process)
            stack.callback(process.kill)

        for _ in range(services["worker"]["deploy"]["replicas"]):
            start(services["worker"])
        start(services["server"])
        _, _, *probe = map(native, services["server"]["healthcheck"]["test"])
        python = TALLYSTICK[0]
        eventually(lambda: subprocess.run([python, *probe], capture_output=True).returncode == 0)

        create = [*TALLYSTICK, "token", "create", "me", "--role", "admin"]
        token = subprocess.check_output(create, text=True).strip()
        request = urllib.request.Request(
            native("http://127.0.0.1:8400/v1/events"),
            ndjson([done(usd=0.5)]).encode(),
            {"Authorization": f"Bearer {token}", "Content-Type": "application/x-ndjson"},
        )
        urllib.request.urlopen(request).close()
        from_the_host = Cli(native("kafka://127.0.0.1:9092/fleets"))
        assert from_the_host.sql("SELECT usd FROM runs") == [{"usd": 0.5}]
