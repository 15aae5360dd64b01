"""New CAs in a folder, and the files that a node gets under them."""

import json
import subprocess
import sys
from ipaddress import IPv4Address
from pathlib import Path
from uuid import uuid4

import pytest

from provisioner.cluster.credentials.node_files import Identity, edit_for
from provisioner.cluster.remote.vms import Vm
from provisioner.guest import rekeying
from provisioner.plan.model.records import Role
from provisioner.state.credentials import key_pairs, keys, pki, renewal, rotation
from provisioner.state.folder import Folder

ADDRESS = IPv4Address("10.1.0.10")
SERVER = pki.Leaf("apiserver", "ca", "kube-apiserver", addresses=(ADDRESS,), dns_names=("api.old",))


@pytest.fixture
def folder(tmp_path):
    made = Folder(tmp_path)
    pki.ensure(made.pki)
    keys.ssh_key(made.key)
    return made


def rotate(folder):
    rotation.begin(folder)
    rotation.commit(folder)


def contents(folder):
    return {path: path.read_bytes() for path in (folder.key, *folder.pki.rglob("*.*"))}


def test_every_key_is_new_and_a_rerun_keeps_the_new_ones(folder):
    old, login = contents(folder), keys.require(folder.key).public
    pki.issue(folder.pki, pki.API_SERVER_ETCD_CLIENT)
    rotate(folder)
    new = contents(folder)
    assert (new.keys(), set(new.values()) & set(old.values())) == (old.keys(), set())
    rotate(folder)
    assert (contents(folder), rotation.logins(folder)) == (new, (login, keys.require(folder.key).public))
    rotation.end(folder)
    rotate(folder)
    assert rotation.retired(folder) == [each[folder.pki / "ca.crt"].strip() for each in (old, new)]


@pytest.mark.parametrize(
    ("role", "signed"), [(Role.CONTROL_PLANE, True), (Role.WORKER, False), (Role.ETCD, False)]
)
def test_only_a_control_plane_node_gets_what_it_shows_signed_anew_with_another_key(folder, role, signed):
    old, path = pki.issue_unstored(folder.pki, SERVER), "/etc/kubernetes/pki/apiserver"
    rotate(folder)
    identity = Identity(
        folder.pki, "https://api", Role.ETCD, True, lambda text: text.replace("10.1.", "10.2.")
    )
    written = edit_for(identity, Vm("n1", uuid4(), ADDRESS, role), {f"{path}.crt": old["crt"].decode()}).write
    assert (f"{path}.crt" in written, "/etc/kubernetes/pki/ca.key" in written) == (signed, signed)
    if signed:
        new = renewal.parse(written[f"{path}.crt"])
        assert (renewal.signer(folder.pki, new), renewal.addresses_in(new)) == (
            "ca",
            [IPv4Address("10.2.0.10")],
        )
        public = {key_pairs.public_part(f".{kind}", written[f"{path}.{kind}"].encode()) for kind in old}
        assert len(public) == 1
        assert key_pairs.public_part(".key", old["key"]) not in public


def test_the_script_on_a_node_wipes_what_it_replaces_and_keeps_modes(tmp_path):
    for name in ("replaced", "removed"):
        (tmp_path / name).write_text("secret")
        (tmp_path / name).chmod(0o640)
    order = {
        "remove": [f"{tmp_path}/re*"],
        "write": {f"{tmp_path}/replaced": "new", f"{tmp_path}/pki/made.key": "key"},
        "link": {f"{tmp_path}/link": f"{tmp_path}/replaced"},
        "read": [f"{tmp_path}/**"],
    }
    script = Path(rekeying.__file__).with_name("scripts") / "edit_files.py"
    with (tmp_path / "replaced").open("rb") as first, (tmp_path / "removed").open("rb") as second:
        answer = subprocess.check_output([sys.executable, "-IS", script], input=json.dumps(order), text=True)
        assert first.read() == second.read() == bytes(6)
    assert {Path(path).name: text for path, text in json.loads(answer).items()} == {
        "replaced": "new",
        "link": "new",
        "made.key": "key",
    }
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("replaced", "pki/made.key")] == [
        0o640,
        0o600,
    ]
