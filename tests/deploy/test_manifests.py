"""What can be checked of the deployment files without a container engine or a cluster."""

import os
import re
import subprocess
import sys
import tomllib

import kubernetes_validate
import pytest
import yaml
from packaging.specifiers import SpecifierSet

from monitor.config.load import build_config
from tests.support.data import FLIGHTS
from tests.support.programs import require
from tests.support.prometheus import DEPLOY

MANIFESTS = list(yaml.safe_load_all((DEPLOY / "kubernetes" / "tidegauge.yaml").read_text()))


@pytest.mark.parametrize("name", ["compose.yaml", "compose.http.yaml"])
def test_compose_accepts_the_stack_which_mounts_real_folders_and_listens_on_loopback(name):
    command = [require("docker-compose", "docker-compose"), "-f", DEPLOY / name, "config"]
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TIDEGAUGE_TOKEN": "t"})
    assert run.returncode == 0, run.stderr
    for service in yaml.safe_load((DEPLOY / name).read_text())["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        sources = [volume.partition(":")[0] for volume in service.get("volumes", [])]
        assert all((DEPLOY / source).is_dir() for source in sources if source.startswith("."))


def test_the_config_without_kafka_takes_the_demos_model():
    path = DEPLOY / "http" / "config.yaml"
    config = build_config(yaml.safe_load(path.read_text()) | {"include": [FLIGHTS / "config.yaml"]}, path)
    assert (config.kafka, list(config.models)) == (None, ["flights_delay"])


def test_the_manifests_follow_the_kubernetes_schemas():
    kinds = [kubernetes_validate.validate(manifest, "1.33", strict=True) for manifest in MANIFESTS]
    assert len(kinds) == 3


def test_an_update_replaces_a_pod_that_never_became_ready():
    (stateful_set,) = (each["spec"] for each in MANIFESTS if each["kind"] == "StatefulSet")
    assert (stateful_set["podManagementPolicy"], stateful_set["replicas"]) == ("Parallel", 1)


def test_installing_is_limited_to_pythons_for_which_datasketches_has_wheels():
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    assert list(SpecifierSet(project["requires-python"]).filter(["3.11", "3.13", "3.14"])) == ["3.11", "3.13"]


def test_systemd_accepts_the_unit(tmp_path):
    unit = (DEPLOY / "systemd" / "tidegauge.service").read_text()
    (tmp_path / "tidegauge.service").write_text(unit.replace("/opt/tidegauge/bin/tidegauge", sys.executable))
    command = [require("systemd-analyze", "systemd"), "verify", tmp_path / "tidegauge.service"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "tidegauge" not in run.stderr  # An unknown key is only a warning.


def test_the_image_copies_what_exists_and_is_let_through():
    copies = re.findall(r"^COPY (?!--from)(.+) \S+$", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    copied = set(" ".join(copies).split())
    assert copied == set(re.findall(r"^!(.+)", (DEPLOY.parent / ".dockerignore").read_text(), re.MULTILINE))
    assert [name for name in copied if not (DEPLOY.parent / name).exists()] == []
