import hashlib
import random
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from provisioner.downloads import Artifact, Downloader, Source, mirrored
from provisioner.errors import CancelledError, DeadlineError, DownloadError, StorageError
from provisioner.waiting import Deadline

BODY = random.Random(0).randbytes(1 << 20)
DIGEST = hashlib.sha256(BODY).hexdigest()
PATH = "/files.test/disk.img"
IMAGE = Artifact("image", "https://files.test/disk.img", "sha256", DIGEST)


@pytest.fixture(autouse=True)
def published(server):
    server.files[PATH] = BODY


@pytest.fixture
def partial(tmp_path):
    (tmp_path / "downloads").mkdir()
    return tmp_path / "downloads" / f"sha256-{DIGEST}.part"


@pytest.mark.parametrize(
    ("url", "mirror", "expected"),
    [
        ("https://a.test/x/y", None, "https://a.test/x/y"),
        ("https://a.test/x/y", "http://m.test:8/base/", "http://m.test:8/base/a.test/x/y"),
        ("http://a.test/x", "http://m.test", "http://m.test/a.test/x"),
        ("http://m.test/own.img", "http://m.test", "http://m.test/own.img"),
        ("https://ana:sesame@a.test/x", "http://m.test", "https://ana:sesame@a.test/x"),
        ("https://a.test/x?token=sesame", "http://m.test", "https://a.test/x?token=sesame"),
        ("http://m.test.org/x", "http://m.test", "http://m.test/m.test.org/x"),
    ],
)
def test_a_mirror_takes_the_host_as_its_first_folder(url, mirror, expected):
    assert mirrored(url, mirror) == expected


def test_a_source_is_resolved_fetched_and_then_cached(downloader, server):
    server.files["/files.test/SUMS"] = f"{DIGEST}  disk.img\n".encode()
    artifact = downloader.resolve(Source("image", IMAGE.url, "https://files.test/SUMS"))
    assert artifact == IMAGE
    assert downloader.fetch(artifact).read_bytes() == BODY
    assert downloader.fetch(artifact) == downloader.fetch(replace(artifact, digest=DIGEST.upper()))
    assert len(server.requests) == 2


def test_new_content_at_one_url_leaves_the_old_file_alone(downloader, server):
    old = downloader.fetch(IMAGE)
    server.files[PATH] = b"newer"
    new = downloader.fetch(Artifact("image", IMAGE.url, "sha512", hashlib.sha512(b"newer").hexdigest()))
    assert (old.read_bytes(), new.read_bytes()) == (BODY, b"newer")


def test_a_damaged_cached_file_is_fetched_again(downloader):
    downloader.fetch(IMAGE).write_bytes(b"rot")
    assert downloader.fetch(IMAGE).read_bytes() == BODY


@pytest.mark.parametrize("fault", [None, "no length"])
def test_progress_is_throttled_and_ends_once_at_the_total(downloader, server, events, fault):
    server.faults.append(fault)
    downloader.fetch(IMAGE)
    assert {(event.kind, event.message) for event in events} == {("transfer", "image")}
    assert [event for event in events if event.done == event.total] == events[-1:]
    assert events[-1].total == len(BODY)
    assert len(events) < 10


def test_a_redirect_is_followed(downloader, server):
    server.files.update({PATH: "/elsewhere", "/elsewhere": BODY})
    assert downloader.fetch(IMAGE).read_bytes() == BODY


def test_cut_connections_resume_for_as_long_as_they_bring_progress(downloader, server):
    server.faults.extend(["cut"] * 6)
    assert downloader.fetch(IMAGE).read_bytes() == BODY
    assert [span for _, span in server.requests[:2]] == [None, f"bytes={len(BODY) // 2}-"]


@pytest.mark.parametrize("fault", [None, "no ranges", "wrong range"])
@pytest.mark.parametrize("left", [BODY[:1000], BODY, BODY + b"more", b"damaged"], ids=len)
def test_whatever_an_earlier_run_left_ends_as_the_right_file(downloader, server, partial, left, fault):
    partial.write_bytes(left)
    server.faults.append(fault)
    assert downloader.fetch(IMAGE).read_bytes() == BODY
    assert server.requests[0][1] == f"bytes={len(left)}-"
    assert not partial.exists()


def test_a_wrong_checksum_names_both_digests_and_keeps_nothing(downloader, server, partial):
    server.files[PATH] = b"other"
    with pytest.raises(DownloadError, match=f"{DIGEST}, got {hashlib.sha256(b'other').hexdigest()}"):
        downloader.fetch(IMAGE)
    assert not partial.exists()
    assert not partial.with_suffix("").exists()


@pytest.mark.parametrize(("status", "requests"), [(503, 3), (429, 3), (404, 1), (403, 1)])
def test_only_passing_faults_are_retried(downloader, server, status, requests):
    server.faults.extend([status] * 9)
    with pytest.raises(DownloadError, match=f"{PATH}: the server answered {status}") as caught:
        downloader.fetch(IMAGE)
    assert caught.value.hint
    assert len(server.requests) == requests


def test_a_stalled_server_is_asked_again(downloader, server, monkeypatch):
    monkeypatch.setattr("provisioner.downloads.http.STALL_SECONDS", 0.5)
    server.faults.append("stall")
    assert downloader.fetch(IMAGE).read_bytes() == BODY


def test_a_stalled_server_does_not_outlast_the_deadline(tmp_path, server, events):
    server.faults.append("stall")
    short = Downloader(tmp_path, server.url, events.append, Deadline().within(0.5))
    with short, pytest.raises(DeadlineError):
        short.fetch(IMAGE)


def test_cancelling_keeps_the_partial_file(tmp_path, server, partial):
    deadline = Deadline()
    downloader = Downloader(tmp_path, server.url, lambda _: deadline.cancelled.set(), deadline)
    with downloader, pytest.raises(CancelledError):
        downloader.fetch(IMAGE)
    assert 0 < partial.stat().st_size < len(BODY)


def test_threads_share_one_download(downloader, server):
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(downloader.fetch, [IMAGE] * 6))) == 1
    assert len(server.requests) == 1


def test_another_process_is_waited_for(tmp_path, server, partial, events):
    hold = "import filelock, sys\nwith filelock.FileLock(sys.argv[1]): print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", hold, partial.with_suffix(".lock")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()

        def release(event):
            events.append((event.message, len(server.requests)))
            holder.stdin.close()

        with Downloader(tmp_path, server.url, release, Deadline().within(30)) as downloader:
            assert downloader.fetch(IMAGE).read_bytes() == BODY
    assert events[0] == ("waiting for another download of image", 0)


def test_a_full_disk_is_named(downloader, partial):
    partial.symlink_to("/dev/full")
    with pytest.raises(StorageError, match=r"No space left on device\nnext: free some space"):
        downloader.fetch(IMAGE)


def test_a_cache_folder_that_cannot_be_made_is_named(downloader, tmp_path):
    (tmp_path / "downloads").touch()
    with pytest.raises(StorageError, match="--cache-dir"):
        downloader.fetch(IMAGE)


@pytest.mark.parametrize("change", [{"digest": "../x"}, {"algorithm": "md5"}, {"algorithm": "sha512"}])
def test_a_malformed_digest_is_refused_before_any_request(downloader, server, change):
    with pytest.raises(DownloadError, match="is not a"):
        downloader.fetch(replace(IMAGE, **change))
    assert not server.requests


@pytest.mark.parametrize("url", ["disk.img", "ftp://127.0.0.1/x", "http://127.0.0.1:port/"])
def test_a_malformed_url_is_a_download_error(tmp_path, events, url):
    with Downloader(tmp_path, None, events.append, Deadline()) as direct, pytest.raises(DownloadError):
        direct.text(url)


def test_an_image_is_not_read_as_text(downloader, server):
    server.files[PATH] = BODY * 5
    with pytest.raises(DownloadError, match="short text"):
        downloader.text(IMAGE.url)


def test_the_proxy_variables_are_honoured(tmp_path, server, events, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url)
    server.files.update({f"{server.url}/x": b"proxied", "/x": b"direct"})
    with Downloader(tmp_path, None, events.append, Deadline()) as downloader:
        assert downloader.text(f"{server.url}/x") == "proxied"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with Downloader(tmp_path, None, events.append, Deadline()) as downloader:
        assert downloader.text(f"{server.url}/x") == "direct"


def test_an_unusable_proxy_is_reported_without_its_password(downloader, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "gopher://me:hunter2@127.0.0.1")
    with pytest.raises(DownloadError, match="HTTP_PROXY") as caught:
        downloader.fetch(IMAGE)
    assert "hunter2" not in str(caught.value)


def test_a_private_ca_is_trusted_only_through_the_systems_store(tmp_path, server, events, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.finish_request = lambda connection, peer: server.RequestHandlerClass(
        context.wrap_socket(connection, server_side=True), peer, server
    )
    downloader = Downloader(tmp_path, server.url.replace("http", "https"), events.append, Deadline())
    with downloader, pytest.raises(DownloadError, match="system's store"):
        downloader.fetch(IMAGE)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with downloader:
        assert downloader.fetch(IMAGE).read_bytes() == BODY


def test_a_pause_that_the_server_asks_for_is_kept(downloader, server, events):
    server.faults.append({"Retry-After": "1"})
    assert downloader.fetch(IMAGE).read_bytes() == BODY
    assert "trying again in 1.0 s" in events[0].message


@pytest.mark.parametrize("pause", ["86400", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_pause_that_outlasts_the_deadline_ends_the_download_at_once(downloader, server, pause):
    server.faults.append({"Retry-After": pause})
    with pytest.raises(DownloadError, match="asks for a pause of"):
        downloader.fetch(IMAGE)
    assert len(server.requests) == 1
