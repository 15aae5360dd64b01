"""The secrets of a deployed cluster's file."""

import tarfile

from tests.support.partial_deploy import deploy_until
from tests.support.programs import cli

SERVER = {"extraEnvs": [{"name": "AWS_SECRET_ACCESS_KEY", "value": "sesame-1"}]}
KEYS = {
    "kubeadm": {"ClusterConfiguration": {"apiServer": SERVER}},
    "proxy": {"http": "http://ana@corp.example:sesame-2@proxy.test:3128"},
}


def test_they_are_in_neither_the_diagnosis_nor_the_plan_in_whatever_form(host, spec, home):
    deploy_until("machines", spec("hushed", **KEYS))
    (home / "clusterconfigs/hushed/logs/cp1-console.log").write_text("neither sesame-1 nor sesame-2 works")
    with tarfile.open(host.cluster("hushed").diagnose()) as tar:
        texts = [tar.extractfile(entry).read().decode() for entry in tar]
    assert "neither (hidden) nor (hidden) works" in texts
    other = ["--set", "proxy.http=http://ana:sesame-3@proxy.test:3128"]
    texts += [
        cli("plan", "clusterconfigs/hushed/cluster.yml", *other, *flags).stdout for flags in ([], ["--json"])
    ]
    assert [text for text in texts if "sesame" in text] == []
