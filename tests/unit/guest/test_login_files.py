import json
import os
import subprocess
from pathlib import Path

from provisioner.guest import login_files
from tests.unit.guest.sandbox import ANSIBLE_PLAYBOOK

TEXTS = ["", "123", "1.30", "0123", "no", "null", "~", "2026-01-02", "1:30", "=", "{{ 7*7 }}", "plain"]


def test_ansible_reads_every_string_as_that_string(tmp_path):
    (tmp_path / "inventory.yml").write_text(login_files.inventory({}, Path("/none"), {"listed": TEXTS}))
    (tmp_path / "node.yml").write_text(login_files.variables_file({"filed": TEXTS}))
    copy = {"content": "{{ [listed, filed] | to_json }}", "dest": str(tmp_path / "seen.json")}
    tasks = [{"include_vars": "node.yml"}, {"copy": copy}]
    (tmp_path / "play.yml").write_text(
        json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}])
    )
    done = subprocess.run(
        [ANSIBLE_PLAYBOOK, "-i", "inventory.yml", "play.yml"],
        cwd=tmp_path,
        env={"PATH": os.defpath, "HOME": str(tmp_path), "LC_ALL": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads((tmp_path / "seen.json").read_text()) == [TEXTS, TEXTS]
