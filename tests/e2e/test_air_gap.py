"""A host with no mirror, no downloads and no node image."""

import os

import pytest

from tests.support.programs import ROOT, cli, cli_json, run

pytestmark = pytest.mark.long


def test_an_imported_image_is_all_that_a_deploy_needs(own, tmp_path):
    live = own("island")
    image = cli_json("image", "build")
    cli("image", "export", image["digest"], tmp_path / "node.tar")
    [pruned] = cli_json("image", "prune", image["digest"])
    if pruned["needed_by"]:
        pytest.skip(f"the image is in use by {pruned['needed_by']}; run this test alone")
    empty = {**os.environ, "PROVISIONER_CACHE_DIR": str(tmp_path / "cache")}
    run(ROOT / "tests/lab/stop", "mirror")
    try:
        live.write(control_plane=1, kubernetes="1.34")
        live.deploy(env=empty, status=1)
        cli("image", "import", tmp_path / "node.tar", env=empty)
        live.deploy(env=empty)
        assert live.status()["state"] == "ready"
    finally:
        run(ROOT / "tests/lab/restart", "mirror")
