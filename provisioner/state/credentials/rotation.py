"""The folder's part in replacing a cluster's CAs, its service-account key and its SSH key.

The new keys are made in `rotation/`, which stays until every node has them. So a rotation that is run again
goes on with the same keys, and other commands can tell that it has not finished.
"""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from provisioner.state import files
from provisioner.state.credentials import key_pairs, keys, pki, renewal
from provisioner.state.folder import Folder

_OLD_LOGIN = "old-login.pub"


def begin(folder: Folder) -> None:
    if folder.rotation.exists():
        return
    draft = Folder(_scratch(folder))
    files.make_folder(draft.path)
    pki.ensure(draft.pki)
    keys.ssh_key(draft.key)
    files.write(draft.path / _OLD_LOGIN, keys.require(folder.key).public)
    # These tell the cluster's own earlier backups of etcd from another cluster's.
    files.write(
        draft.retired_cas, key_pairs.content(folder.retired_cas) + key_pairs.content(folder.pki / "ca.crt")
    )
    draft.path.rename(folder.rotation)


def logins(folder: Folder) -> tuple[str, str]:
    """The old and the new public key."""
    return (folder.rotation / _OLD_LOGIN).read_text(), keys.require(Folder(folder.rotation).key).public


def commit(folder: Folder) -> None:
    """Make the new keys the folder's own. The nodes must admit the new login by now."""
    new = Folder(folder.rotation)
    for source in (new.retired_cas, new.key, *sorted(new.pki.rglob("*.*"))):
        target = folder.path / source.relative_to(new.path)
        files.make_folder(target.parent)
        files.write(target, source.read_bytes())
    tidy(folder)


def tidy(folder: Folder) -> None:
    """After the keys have changed, drop what was made from the earlier ones. It is made anew when needed."""
    keys.ssh_key(folder.key)
    for path, certificate in renewal.in_folder(folder.pki).items():
        if not renewal.is_authority(certificate) and renewal.signer(folder.pki, certificate) is None:
            path.with_suffix(".key").unlink(missing_ok=True)
            path.unlink()


def end(folder: Folder) -> None:
    if folder.rotation.exists():
        shutil.rmtree(folder.rotation.rename(_scratch(folder)))


def retired(folder: Folder) -> list[bytes]:
    """The certificates of the cluster's earlier CAs."""
    return re.findall(rb"(?s)-----BEGIN .*?-----END CERTIFICATE-----", key_pairs.content(folder.retired_cas))


def _scratch(folder: Folder) -> Path:
    """A free path, under which `rotation/` is made and removed, so that it is never there in part."""
    path = folder.rotation.with_name(folder.rotation.name + files.PARTIAL)
    shutil.rmtree(path, ignore_errors=True)
    return path
