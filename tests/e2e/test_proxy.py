"""A network whose only way out is a proxy with a login, behind which every site has a private CA."""

import base64

import pytest

from tests.support import outside
from tests.support.programs import run, virsh

pytestmark = pytest.mark.long


@pytest.fixture
def proxy(unbaked, tmp_path, monkeypatch):
    """Sets the host's variables, as on such a network. Yields the proxy's URL without and with its login."""
    with outside.proxy(tmp_path / "sites") as where:
        url = f"http://{outside.USER}:{outside.PASSWORD}@{where}"
        with monkeypatch.context() as patch:
            patch.delenv("PROVISIONER_MIRROR")
            patch.setenv("HTTPS_PROXY", url)
            patch.setenv("NO_PROXY", "172.16.0.0/12")
            patch.setenv("SSL_CERT_FILE", str(tmp_path / "sites/ca.crt"))
            yield f"http://{where}", url


def test_each_remedy_leads_on_to_ready_and_the_image_keeps_nothing(unbaked, proxy, own, tmp_path):
    live, (anonymous, url), ca = own("corp", os=unbaked), proxy, tmp_path / "sites/ca.crt"
    assert "add `proxy: {https: URL" in live.deploy(status=1).stderr
    live.edit(proxy={"https": anonymous})
    assert "put the proxy's login in its URL" in live.deploy(status=1).stderr
    live.edit(proxy={"https": url})
    assert "add `trusted_cas: [PEM_FILE]`" in live.deploy(status=1).stderr
    # The mirror is the registry itself, so that its login is one that the builder really uses.
    mirror = {"url": "https://registry.k8s.io", "username": "robot", "password": "mirror-secret"}
    live.edit(trusted_cas=[str(ca)], registry_mirrors={"registry.k8s.io": mirror})
    image = live.json("image", "build", "cluster.yml")
    assert "warning: cp1" not in live.deploy().stderr
    live.runs_a_new_pod("pulled")
    live.cli("check", "corp")
    assert outside.PASSWORD not in live.logs()
    live.has_not_drifted()

    # The raw disk shows what was deleted too.
    disk = virsh("vol-path", "--pool", "provisioner-images", f"node-{image['digest']}.qcow2").strip()
    run("qemu-img", "convert", "-U", "-O", "raw", disk, tmp_path / "raw")
    secrets = [outside.PASSWORD, base64.b64encode(b"robot:mirror-secret").decode()]
    run("grep", "-qaF", *(f"-e{secret}" for secret in secrets), tmp_path / "raw", status=1)
    (tmp_path / "raw").unlink()

    # A node holds the CA only for as long as its cluster's file names it, and so the image does not.
    holders = f"sudo grep -RlF {ca.read_text().splitlines()[5]} /etc/ssl /usr/local/share; true"
    assert "/etc/ssl/certs/ca-certificates.crt" in live.ssh("cp1", holders)
    live.edit(trusted_cas=[], proxy={}, registry_mirrors={})
    live.deploy()
    assert live.ssh("cp1", holders) == ""
    assert live.ssh("cp1", f"sudo grep -rlF {outside.ADDRESS} /etc; find /etc/ssl/certs -xtype l") == ""
