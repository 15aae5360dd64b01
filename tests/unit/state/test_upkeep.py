"""Renewing certificates, and telling a sound backup from any other file."""

import hashlib
from datetime import timedelta
from ipaddress import IPv4Address

import pytest

from provisioner import ConfigError, GuestError, UnconfirmedError
from provisioner.clock import now
from provisioner.cluster.health import expiry
from provisioner.state import backups, files
from provisioner.state.credentials import pki, renewal
from provisioner.state.folder import Folder
from tests.support.aging import age_folder


@pytest.fixture
def folder(tmp_path):
    pki.ensure(tmp_path / "pki")
    pki.etcd_files(tmp_path / "pki", "etcd1", IPv4Address("10.5.0.11"))
    return Folder(tmp_path)


def test_an_expired_certificate_keeps_all_but_its_dates(folder):
    age_folder(folder.pki, -1)
    leaves = [old for old in renewal.in_folder(folder.pki).values() if not renewal.is_authority(old)]
    assert len(leaves) == 3
    for old in leaves:
        new = renewal.parse(renewal.renewed(folder.pki, old))
        assert (new.subject, new.public_key(), list(new.extensions)) == (
            old.subject,
            old.public_key(),
            list(old.extensions),
        )
        assert new.not_valid_after_utc > now() + timedelta(days=364)


def test_neither_a_ca_nor_another_clusters_certificate_is_renewed(folder, tmp_path):
    pki.ensure(tmp_path / "other")
    for path in (folder.pki / "ca.crt", tmp_path / "other/admin.crt"):
        assert renewal.renewed(folder.pki, renewal.parse(path.read_text())) is None


@pytest.mark.parametrize(("days", "words"), [(31, None), (29, "expires on"), (-1, "expired on")])
def test_the_warning_comes_thirty_days_ahead(folder, days, words):
    age_folder(folder.pki, days)
    warning = expiry.warning(folder, "test1", {})
    assert (words in warning and "certs test1 --renew" in warning) if words else warning is None


def test_a_wait_does_not_begin_with_expired_credentials(folder):
    age_folder(folder.pki, -1)
    with pytest.raises(GuestError, match="certs test1 --renew"):
        expiry.check_not_expired(folder, "test1")


DATABASE = (bytes(16) + bytes.fromhex("edda0ced") + b"our CA").ljust(3 << 20, b"\0")
BACKUP = DATABASE + hashlib.sha256(DATABASE).digest()


@pytest.mark.parametrize(
    ("content", "authority", "cause"),
    [
        (b"", b"our CA", "not an etcd backup"),
        (b"name: test1\n" * 9, b"our CA", "not an etcd backup"),
        (BACKUP[:24], b"our CA", "truncated"),
        (BACKUP[:-1], b"our CA", "truncated"),
        (BACKUP.replace(b"our", b"Our"), b"CA", "damaged"),
        (BACKUP, b"their CA", "another cluster's"),
    ],
    ids=range(6),
)
def test_a_backup_must_be_whole_and_the_clusters_own(tmp_path, content, authority, cause):
    (tmp_path / "good").write_bytes(BACKUP)
    backups.check(tmp_path / "good", b"our CA\n")
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(ConfigError, match=cause):
        backups.check(tmp_path / "bad", authority)


def test_an_export_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "backup.db"
    path.write_text("old")
    with pytest.raises(UnconfirmedError, match="overwrites"):
        files.check_target(path, overwrite=False)
    with pytest.raises(KeyboardInterrupt), files.exporting(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("backup.db", "old")]
