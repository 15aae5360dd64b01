import ssl

import pytest

from provisioner import ClusterSpec, ConfigError, load
from provisioner.state import stored_spec
from provisioner.state.credentials import pki


@pytest.fixture
def cas(tmp_path):
    pki.ensure(tmp_path)
    return [(tmp_path / name).read_text() for name in ("ca.crt", "front-proxy-ca.crt")]


def trusted(folder, content):
    (folder / "corp.pem").write_bytes(content)
    (folder / "cluster.yml").write_text("name: a\ntrusted_cas: [corp.pem]\n")
    return load(folder / "cluster.yml")


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"Bag Attributes: Société\n{text}\n\n{text}".encode("cp1252"),
        lambda text: text.replace("\n", " \n").rstrip().encode(),
    ],
)
def test_a_bundle_as_people_save_it_gives_each_certificate_once(tmp_path, cas, save):
    assert trusted(tmp_path, save("".join(cas))).trusted_cas == tuple(cas)


def test_the_spec_keeps_the_certificates_and_no_key(tmp_path, cas):
    spec = trusted(tmp_path, (tmp_path / "ca.key").read_bytes() + cas[0].encode())
    (tmp_path / "corp.pem").unlink()
    (tmp_path / "again.yml").write_text(spec.to_yaml())
    assert load(tmp_path / "again.yml").trusted_cas == (cas[0],)
    assert ClusterSpec.as_deployed(spec.to_json(secrets=True)) == spec


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda cas: ssl.PEM_cert_to_DER_cert(cas[0]), "converts DER"),
        (lambda cas: (cas[0] + cas[1][:300]).encode(), "cut short"),
        (lambda cas: cas[0].replace(cas[0][40:80], "").encode(), "whole certificates"),
        (lambda _: b"", "whole certificates"),
    ],
)
def test_a_damaged_file_is_refused_at_its_line(tmp_path, cas, damage, message):
    with pytest.raises(ConfigError, match=rf"2.*trusted_cas.*{message}"):
        trusted(tmp_path, damage(cas))


def test_a_folders_file_from_before_the_key_still_describes_its_cluster(cas):
    spec = ClusterSpec(name="a")
    old = spec.to_yaml().replace("trusted_cas: []\n", "").encode()
    assert b"trusted_cas" not in old
    assert stored_spec.is_described_by(spec, old)
    assert not stored_spec.is_described_by(ClusterSpec(name="a", trusted_cas=cas), old)
    assert not any(stored_spec.is_described_by(spec, text) for text in (b"", b"[", old + b"typo: 1\n"))
