"""The deployment files, against Kubernetes' own schemas and against the program."""

import re

import kubernetes_validate
import pytest
import typer
import yaml

from attnserve._cli.main import app
from attnserve._llm.endpoint import KEY_VARIABLE
from attnserve.service._settings import Settings
from tests.helpers import ROOT

DEPLOY = ROOT / "deploy"
STANDARD = sorted(p for p in DEPLOY.glob("kubernetes/*/*.yaml") if p.stem != "kustomization")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def read(path):
    return yaml.safe_load((DEPLOY / path).read_text())


def validate(manifest):
    kubernetes_validate.validate(manifest, "1.36", strict=True)


@pytest.mark.parametrize("path", STANDARD, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_standard_objects_fit_the_kubernetes_schemas(path):
    validate(manifest := read(path))
    manifest["spec"]["misspelt"] = 1
    with pytest.raises(kubernetes_validate.ValidationError):
        validate(manifest)


def test_probes_are_real_and_the_grace_period_covers_the_drain(server):
    pod = read("kubernetes/cpu/deployment.yaml")["spec"]["template"]["spec"]
    containers = read("kserve.yaml")["spec"]["predictor"]["containers"]
    validate({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": containers}})
    for container in pod["containers"] + containers:
        for probe in ("readinessProbe", "livenessProbe"):
            assert server.get(container[probe]["httpGet"]["path"]).is_success
    variables = {entry["name"]: entry.get("value") for entry in pod["containers"][0]["env"]}
    drain = int(variables["ATTNSERVE_DRAIN_SECONDS"])
    assert pod["terminationGracePeriodSeconds"] > drain + Settings().timeout


def test_every_variable_that_is_named_exists():
    known = {flag.envvar for flag in typer.main.get_command(app).commands["serve"].params}
    files = [
        ROOT / "Dockerfile",
        *ROOT.glob("*.md"),
        *ROOT.glob("docs/**/*.md"),
        *DEPLOY.rglob("*.yaml"),
    ]
    named = {name for file in files for name in re.findall(r"ATTNSERVE_[A-Z_]+", file.read_text())}
    assert named
    assert named <= known | {KEY_VARIABLE}
