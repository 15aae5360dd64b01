"""Scripts that stay running between polls, over real SSH to a server in this process."""

import socket
import subprocess
import threading
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path

import paramiko
import pytest

from provisioner import GuestError
from provisioner.guest import login_files, probes
from provisioner.guest.ssh import Shell, UnreachableError
from provisioner.state.credentials import keys

LOOPBACK = IPv4Address("127.0.0.1")
COUNTER = "n=0; while read -r _; do echo $((n += 1)); done"


class Node(paramiko.ServerInterface):
    def __init__(self, host_key):
        self.host_key, self.links = host_key, []

    def connect(self, *_):
        ours, theirs = socket.socketpair()
        link = paramiko.Transport(ours)
        link.add_server_key(self.host_key)
        link.start_server(threading.Event(), self)
        self.links.append(link)
        return theirs

    def check_auth_publickey(self, username, key):
        return paramiko.AUTH_SUCCESSFUL

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED

    def check_channel_exec_request(self, channel, command):
        threading.Thread(target=execute, args=(channel, command), daemon=True).start()
        return True


def execute(channel, command):
    def feed(block):
        with suppress(OSError), child.stdin:
            while block:
                child.stdin.write(block)
                block = channel.recv(1024)

    first = channel.recv(1024)  # by now the client has heard that its request was granted
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["sh", "-c", command], bufsize=0, **pipes) as child, suppress(OSError, EOFError):
        threading.Thread(target=feed, args=(first,), daemon=True).start()
        for line in child.stdout:
            channel.sendall(line)
        channel.sendall_stderr(child.stderr.read())
        channel.send_exit_status(child.wait())
        channel.close()


@pytest.fixture
def node(tmp_path):
    public = keys.ssh_key(tmp_path / "key").public
    (tmp_path / "known_hosts").write_text(login_files.known_hosts({LOOPBACK: public}))
    return Node(paramiko.Ed25519Key.from_private_key_file(str(tmp_path / "key")))


@pytest.fixture
def shell(node, tmp_path):
    made = Shell("cp1", LOOPBACK, "kube", tmp_path / "key", tmp_path / "known_hosts", 30, node)
    yield made
    made.close()


def test_one_process_answers_every_poll(shell):
    other = COUNTER.replace("n=0", "n=10")
    assert [shell.ask(script) for script in (COUNTER, other, COUNTER, other)] == ["1", "11", "2", "12"]


def test_a_script_that_fails_says_why_and_is_started_again(shell):
    once = "read -r _; echo fine; read -r _; echo broken >&2; exit 3"
    assert shell.ask(once) == "fine"
    with pytest.raises(GuestError, match="broken"):
        shell.ask(once)
    assert shell.ask(once) == "fine"


def test_polling_goes_on_after_the_connection_was_lost(shell, node):
    assert shell.ask(COUNTER) == "1"
    node.links[0].close()
    try:
        answer = shell.ask(COUNTER)
    except UnreachableError:
        answer = shell.ask(COUNTER)
    assert (answer, len(node.links)) == ("1", 2)


def test_each_dns_query_is_judged_by_its_own_reply(shell):
    def serve(*headers):
        for header in headers:
            query, sender = server.recvfrom(512)
            queries.append(query)
            server.sendto(query[:2] + bytes.fromhex(header), sender)

    def ask():
        return probes.ask_dns(shell, LOOPBACK, "kubernetes.default", 30, port)

    queries, unknown, short, found = [], "81830001000000000000", "", "81800001000100000000"
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((str(LOOPBACK), 0))
        port = server.getsockname()[1]
        threading.Thread(target=serve, args=(unknown, short, found), daemon=True).start()
        for _ in (unknown, short):
            with pytest.raises(GuestError, match=r"does not know kubernetes\.default"):
                ask()
        assert ask() == Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    assert all(b"\x0akubernetes\x07default\x00" in query for query in queries)
    with pytest.raises(GuestError, match="does not answer"):
        ask()


def test_a_lost_dns_query_is_not_waited_for_and_a_late_answer_counts_in_its_own_wait_alone(shell):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((str(LOOPBACK), 0))
        ask = partial(probes.ask_dns, shell, LOOPBACK, "kubernetes.default", 0.05, server.getsockname()[1])
        for _ in range(2):
            with pytest.raises(GuestError, match="does not answer: timed out"):
                ask()
        query, sender = server.recvfrom(512)
        server.sendto(query[:2] + bytes.fromhex("81800001000100000000"), sender)
        assert ask() == Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        server.sendto(query[:2] + bytes.fromhex("81800001000100000000"), server.recvfrom(512)[1])
        with pytest.raises(GuestError, match="does not answer: timed out"):
            ask()
