"""The real ansible-runner, with playbooks that run on this machine."""

import json
import signal
import subprocess
import sys
from contextlib import closing
from ipaddress import IPv4Address
from pathlib import Path

import pytest

from provisioner import DeadlineError, GuestError
from provisioner.config.distributions import DISTRIBUTIONS
from provisioner.guest import login_files
from provisioner.guest.playbooks import ansible
from provisioner.plan.tuning import tuning_for
from provisioner.waiting import Deadline
from tests.support.programs import HOSTILE, eventually, working_for


@pytest.fixture
def play(tmp_path):
    def play(*tasks, variables=None, watch=lambda: None, seconds=120):
        local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
        inventory, playbook = tmp_path / "in ventory, é.yml", tmp_path / "play.yml"
        inventory.write_text(login_files.inventory({"nodes": {"n1": local}}, tmp_path, variables or {}))
        playbook.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
        deadline = Deadline().within(seconds)
        log = tmp_path / "log"
        with closing(ansible.Playbook(str(playbook), inventory, ["n1"], log, on_task=print)) as run:
            run.carry_on(watch, deadline)

    return play


def test_variables_stay_text_and_the_users_environment_stays_out(play, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET_OF_THE_USER", "x")
    monkeypatch.setenv("ANSIBLE_STDOUT_CALLBACK", "none-such")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    handler = signal.getsignal(signal.SIGTERM)
    content = "{{ text }}|{{ words[0] }}|{{ lookup('env', 'SECRET_OF_THE_USER') }}"
    play(
        {"copy": {"dest": str(tmp_path / "out"), "content": content}},
        variables={"text": HOSTILE, "words": [HOSTILE]},
    )
    assert (tmp_path / "out").read_text() == f"{HOSTILE}|{HOSTILE}|"
    assert signal.getsignal(signal.SIGTERM) is handler


def test_a_failed_task_is_named_with_its_node_cause_and_log(play):
    with pytest.raises(GuestError, match="node n1: the task “Break” failed: no such thing") as caught:
        play({"name": "Break", "shell": "echo no such thing >&2; exit 3"})
    assert "TASK [Break]" in caught.value.log.read_text()


@pytest.mark.parametrize("error", [DeadlineError, KeyboardInterrupt])
def test_a_watcher_a_deadline_or_ctrl_c_ends_the_run_with_its_workers(play, tmp_path, error):
    """ansible-core 2.17, which `make test-oldest` has, leaves its workers running when it is told to end."""

    def watch():
        if (tmp_path / "began").exists():
            raise error("enough")

    with pytest.raises(error, match="enough"):
        # As under nohup, the task does not end merely because Ansible's terminal has closed.
        play({"shell": f"trap '' HUP; touch {tmp_path}/began; sleep 600; : {tmp_path}"}, watch=watch)
    eventually(lambda: not working_for(tmp_path), "no process is left", 10, 0.1)


def test_openssh_reads_awkward_paths_as_written():
    key = Path("/a b/é \"q\" 'r' 100% \\ #/key")
    config = login_files.ssh_config({"cp1": IPv4Address("192.0.2.10")}, "kube", key, key.with_name("known"))
    command = ["ssh", "-G", "-F", "/dev/stdin", "cp1"]
    resolved = subprocess.run(command, input=config, capture_output=True, text=True, check=True).stdout
    assert f"userknownhostsfile {key.with_name('known')}\n" in resolved
    assert "stricthostkeychecking true\n" in resolved


ROCKY = "[baseos]\nmirrorlist=https://a.test/list?repo=BaseOS\n#baseurl=http://b.test/$contentdir/os/\n"


def test_repositories_are_sent_to_the_mirror(play, tmp_path):
    template = ansible.PLAYBOOKS / "roles/packages/templates/mirror.sed.j2"
    values = {
        "packages_mirror": "http://m.test/a&b|c\\d",
        "packages_repository_edits": DISTRIBUTIONS["rocky-9"].repository_edits,
    }
    play({"template": {"src": str(template), "dest": str(tmp_path / "script")}}, variables=values)
    edited = subprocess.check_output(["sed", "-E", "-f", tmp_path / "script"], input=ROCKY, text=True)
    assert edited == "[baseos]\nbaseurl=http://m.test/a&b|c\\d/b.test/$contentdir/os/\n"


@pytest.mark.parametrize(
    ("accel", "pace", "pinned"),
    [("kvm", "auto", False), ("kvm", "slow", False), ("tcg", "normal", False), ("tcg", "auto", True)],
)
def test_only_slow_emulation_chooses_the_key_exchange(accel, pace, pinned):
    config = login_files.ssh_config(
        {}, "kube", Path("key"), Path("known"), (), tuning_for(accel, pace).key_exchange
    )
    assert ("KexAlgorithms" in config) == pinned


@pytest.fixture
def in_turns(tmp_path):
    """Starts a playbook with a part for each script, which runs on n1 and n2."""

    def start(**scripts):
        local = {name: {"ansible_connection": "local"} for name in ("n1", "n2")}
        inventory, playbook, plays = tmp_path / "inventory.yml", tmp_path / "play.yml", []
        inventory.write_text(login_files.inventory({"nodes": local}, tmp_path, {}))
        for name, script in scripts.items():
            wait = {"import_playbook": str(ansible.PLAYBOOKS / "wait-for-turn.yml"), "vars": {"turn": name}}
            task = {"name": name, "raw": f"cd {tmp_path}; {script}"}
            plays += [wait, {"hosts": "all", "gather_facts": False, "tasks": [task]}]
        playbook.write_text(json.dumps(plays))
        options = {"on_task": lambda _, task: tasks.add(task), "turns": list(scripts)}
        return closing(ansible.Playbook(str(playbook), inventory, list(local), tmp_path / "log", **options))

    tasks = start.tasks = set()
    return start


def test_a_playbook_waits_for_each_turn_and_a_part_that_gets_none_never_runs(in_turns, tmp_path):
    with in_turns(one="touch one", two="touch two", three="touch three") as run:
        for done in (["one"], ["one", "two"]):
            run.carry_on(lambda: None, Deadline().within(120))
            assert [name for name in ("one", "two", "three") if (tmp_path / name).exists()] == done
    eventually(lambda: not working_for(tmp_path), "no process is left", 10, 0.1)
    assert (in_turns.tasks, (tmp_path / "three").exists()) == ({"one", "two"}, False)


def test_one_hosts_failure_ends_its_part_with_an_error(in_turns, tmp_path):
    with (
        in_turns(one="test {{ inventory_hostname }} = n1", two="touch two") as run,
        pytest.raises(GuestError, match="node n2: the task “one” failed"),
    ):
        run.carry_on(lambda: None, Deadline().within(120))
    assert not (tmp_path / "two").exists()
