"""The shipped scrape and alerts, by Prometheus's own programs."""

import re
import shutil
import socket
import subprocess
from contextlib import suppress

import httpx
import pytest
import yaml

from tests.helpers import ROOT
from tests.servers import PATIENCE, post, serving, started, wait_until
from tests.stand_in import standing_in

SHIPPED = ROOT / "deploy/prometheus"
needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="there is no promtool")


@needs_prometheus
def test_each_alert_fires_when_it_should():
    for words in (["check", "rules", "alerts.yaml"], ["test", "rules", "alerts-test.yaml"]):
        subprocess.run(["promtool", *words], cwd=SHIPPED, check=True, timeout=PATIENCE)
    rules, tested = ((SHIPPED / name).read_text() for name in ("alerts.yaml", "alerts-test.yaml"))
    assert set(re.findall(r"alert: (\w+)", rules)) == set(re.findall(r'alertname="(\w+)', tested))


@needs_prometheus
def test_prometheus_scrapes_with_the_key_and_finds_every_series_of_the_alerts(trained, tmp_path):
    folder = shutil.copytree(SHIPPED, tmp_path / "prometheus")
    (key := folder / "api-key").write_text("key-for-the-test\n")
    wanted = set(
        re.findall(r"attnserve_\w+(?:\{le=[^}]*\})?", (folder / "alerts.yaml").read_text())
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = ["prometheus", "--config.file", folder / "prometheus.yaml"]
    command += ["--web.listen-address", address, "--storage.tsdb.path", tmp_path / "data"]

    def series(query):
        with suppress(httpx.HTTPError):
            reply = httpx.get(
                f"http://{address}/api/v1/query", params={"query": query}, trust_env=False
            )
            return reply.raise_for_status().json()["data"]["result"]
        return []

    flags = "--api-key-file", key, "--record", tmp_path / "record"
    with standing_in(None) as llm, serving(trained / "rnn.onnx", *flags, *llm.flags) as server:
        server.headers["Authorization"] = "Bearer key-for-the-test"
        assert post(server, text="my invoice is not today please help").json()["abstain"] is None
        settings = command[2].read_text().replace("15s", "1s")
        command[2].write_text(settings.replace("127.0.0.1:8000", server.base_url.netloc.decode()))
        with started(command, stderr=subprocess.DEVNULL):
            assert wait_until(lambda: series('up{job="attnserve"}'))[0]["value"][1] == "1"
            assert len(wanted) > 10
            assert [name for name in wanted if not series(name)] == []


def test_the_pod_monitor_has_the_deployments_labels_port_and_key():
    monitor = yaml.safe_load((SHIPPED / "pod-monitor.yaml").read_text())["spec"]
    deployment = yaml.safe_load((ROOT / "deploy/kubernetes/cpu/deployment.yaml").read_text())
    pod, [endpoint] = deployment["spec"]["template"], monitor["podMetricsEndpoints"]
    [container] = pod["spec"]["containers"]
    [key] = (x["valueFrom"] for x in container["env"] if x["name"] == "ATTNSERVE_API_KEY")
    assert pod["metadata"] == {"labels": monitor["selector"]["matchLabels"]}
    assert pod["metadata"]["labels"][monitor["jobLabel"]] == "attnserve"
    assert endpoint["port"] == container["ports"][0]["name"]
    assert endpoint["authorization"]["credentials"] == key["secretKeyRef"]
