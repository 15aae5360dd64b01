"""Archives of container images."""

import io
import json
import tarfile

import pytest

from provisioner import ConfigError
from provisioner.state import image_archives


def archive(path, mode, name, index):
    with tarfile.open(path, mode) as tar:
        for file, data in ((name, json.dumps(index).encode()), ("layer", bytes(range(256)) * 400)):
            entry = tarfile.TarInfo(file)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return path


def oci(reference):
    return "index.json", {"manifests": [{"annotations": {"org.opencontainers.image.ref.name": reference}}]}


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
@pytest.mark.parametrize("index", [("manifest.json", [{"RepoTags": ["a.test/b:1"]}]), oci("a.test/b:1")])
def test_an_archive_gives_its_names_unless_it_is_cut_short(tmp_path, mode, index):
    path = archive(tmp_path / "image", mode, *index)
    assert image_archives.image_names(path) == ["a.test/b:1"]
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ConfigError, match="not a whole archive"):
        image_archives.image_names(path)


def test_an_archive_whose_image_has_no_name_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="names none of its images"):
        image_archives.image_names(archive(tmp_path / "image", "w", *oci("latest")))
