import os
import sys

import pytest

from tests.support.programs import ROOT, run

SHOW = "from tests.lab.labkit import layout; print(layout.LAB, layout.PARTS)"


@pytest.mark.parametrize(
    ("named", "libvirt", "folder"),
    [("", "", ""), ("", "11.3", "further/libvirt-11.3"), ("further/mine", "11.3", "further/mine")],
)
def test_the_newer_libvirt_is_always_in_a_further_lab_with_the_same_parts(tmp_path, named, libvirt, folder):
    variables = {"PROVISIONER_LAB_DIR": str(tmp_path / named), "PROVISIONER_LAB_LIBVIRT": libvirt}
    shown = run(sys.executable, "-c", SHOW, cwd=ROOT, env=os.environ | variables).stdout
    assert shown == f"{tmp_path / folder} {tmp_path / 'parts'}\n"


def test_an_unknown_libvirt_is_refused_before_anything_is_made(tmp_path):
    variables = {"PROVISIONER_LAB_DIR": str(tmp_path / "lab"), "PROVISIONER_LAB_LIBVIRT": "12"}
    done = run(
        sys.executable, "-I", ROOT / "tests/lab/main.py", "build", env=os.environ | variables, status=125
    )
    assert "PROVISIONER_LAB_LIBVIRT is '12': set it to 11.3, or unset it" in done.stderr
    assert not (tmp_path / "lab").exists()
