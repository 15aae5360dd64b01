"""A bake in a real builder VM, which reads the programs from its ISO seed."""

import os

import pytest

from tests.lab.labkit import kinds

pytestmark = [pytest.mark.emulated, pytest.mark.long]


def test_a_builder_vm_bakes_an_image_that_nodes_run(unbaked, own):
    live = own("baked", os=unbaked)
    assert "seal the image" in live.cli("image", "build", "cluster.yml").stderr
    assert "baking" not in live.deploy(env=os.environ | kinds.SETTINGS["native"]).stderr
    live.consists_of("cp1")
