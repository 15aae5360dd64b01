import os
from ipaddress import IPv4Network
from pathlib import Path

import pytest

from provisioner.errors import ConfigError
from provisioner.host.settings import Settings, load_settings
from provisioner.host.settings_file import read_settings_file


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PROVISIONER_", "LIBVIRT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "etc/config.yml"
    path.parent.mkdir()
    monkeypatch.setattr("provisioner.host.settings.DEFAULT_FILE", path)
    return path


def test_the_defaults(tmp_path, monkeypatch):
    assert load_settings(mirror=None) == Settings(
        connect="qemu:///system",
        state_dir=tmp_path / "clusterconfigs",
        mirror=None,
        accel="auto",
        pool_dir=Path("/var/lib/libvirt/images/provisioner"),
        cache_dir=Path("/home/ada/.cache/provisioner"),
        subnets=None,
    )
    monkeypatch.setenv("XDG_CACHE_HOME", "/fast")
    assert load_settings().cache_dir == Path("/fast/provisioner")


def test_a_flag_beats_a_variable_which_beats_the_file(config, monkeypatch):
    config.write_text("accel: KVM\nmirror: http://mirror.test/base/\nsubnets: 10.77.0.0/16\nconnect:\n")
    monkeypatch.setenv("PROVISIONER_ACCEL", "")
    settings = load_settings()
    assert (settings.accel, settings.mirror) == ("kvm", "http://mirror.test/base")
    assert settings.subnets == IPv4Network("10.77.0.0/16")
    monkeypatch.setenv("PROVISIONER_ACCEL", "tcg")
    assert load_settings().accel == "tcg"
    assert load_settings(accel="auto").accel == "auto"
    assert load_settings(mirror="").mirror is None


def test_paths_start_at_the_file_the_working_folder_or_home(config, tmp_path):
    config.write_text("pool-dir: 0123\n")
    settings = load_settings(state_dir=Path("a/../é b"), cache_dir="~/c")
    assert settings.pool_dir == config.parent / "0123"
    assert (settings.state_dir, settings.cache_dir) == (tmp_path / "é b", Path("/home/ada/c"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(config, encoding):
    config.write_bytes("---\r\naccel: tcg\r\n".encode(encoding))
    assert load_settings().accel == "tcg"


def test_a_named_file_must_exist_but_may_be_empty(tmp_path, monkeypatch):
    monkeypatch.setenv("PROVISIONER_CONFIG", "other.yml")
    with pytest.raises(ConfigError, match=r"other\.yml"):
        load_settings()
    (tmp_path / "other.yml").write_text("# nothing\n")
    assert load_settings().accel == "auto"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\nmiror: x", r"line 2: unknown setting 'miror'\nnext: did you mean mirror\?"),
        (b"accel: no", r"accel in .*config\.yml, line 1: 'no'"),
        (b"accel: kvm\naccel: tcg", "line 2: accel is set twice"),
        (b"subnets: [10.0.0.0/8]", "single value"),
        (b"- accel", "not a mapping"),
        (b"\taccel: kvm", "line 1: not valid YAML"),
        (b"accel: \xff", "line 1: accel has bytes that are not UTF-8"),
        (b"[" * 5000, "not valid YAML"),
        (b"#" * 70000, "over 64 KiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_the_place(config, content, message):
    config.write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        load_settings()


def test_a_session_uri_is_refused_naming_the_variable(monkeypatch):
    monkeypatch.setenv("LIBVIRT_DEFAULT_URI", "qemu:///session")
    with pytest.raises(ConfigError, match=r"^LIBVIRT_DEFAULT_URI: .* session"):
        load_settings()
    assert load_settings(connect="qemu:///system")


@pytest.mark.parametrize("uri", ["test:///default", "test:///a b.xml", "qemu+unix:///system?socket=/run/s"])
def test_local_uris_pass(uri):
    assert load_settings(connect=uri).connect == uri


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("connect", "qemu+ssh://-oProxyCommand=x/system", "must be qemu"),
        ("connect", "qemu+ssh://far.test/system?command=x", "has the parameter command"),
        ("connect", "qemu://far.test/system", "through SSH too"),
        ("connect", "qemu://system", "QEMU driver"),
        ("connect", "lxc:///", "QEMU driver"),
        *(
            ("mirror", f"http://{host}:8080", "guests cannot reach")
            for host in ("localhost", "a.LOCALHOST.", "127.0.0.2", "127.1", "0.0.0.0", "[::1]")
        ),
        *(
            ("mirror", url, "plain http")
            for url in ("m.test", "ftp://m.test", "http://m.test/a b", "http://m.test/'", "http://m.test/?a")
        ),
        ("mirror", "http://m.test:99999", "not a valid URL"),
        ("mirror", "http://ada:hunter2@m.test", "credentials"),
        ("subnets", "10.0.0.1/16", "host bits"),
        ("subnets", "10.0.0.0/25", "too small"),
        ("subnets", "127.0.0.0/8", "cannot have"),
        ("state_dir", "", "not a folder"),
        ("state_dir", "~nobody-at-all/x", "absolute"),
        ("pool_dir", "/a\nb", "control character"),
    ],
)
def test_a_bad_flag_is_refused_by_name(name, value, message):
    with pytest.raises(ConfigError, match=f"^--{name.replace('_', '-')}: .*{message}") as caught:
        load_settings(**{name: value})
    assert caught.value.hint
    assert "hunter2" not in str(caught.value)


def test_the_pace_comes_from_a_flag_a_variable_or_the_file(config, monkeypatch):
    config.write_text("pace: Slow\n")
    assert load_settings().pace == "slow"
    monkeypatch.setenv("PROVISIONER_PACE", "normal")
    assert load_settings().pace == "normal"
    assert load_settings(pace="auto").pace == "auto"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_file_is_read_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "saved.yml").write_bytes("# café\r\naccel: tcg\r\n".encode(encoding))
    assert read_settings_file(path, ["accel"], required=True)["accel"].text == "tcg"


@pytest.mark.parametrize(
    ("text", "memory", "clusters"),
    [
        ("limits: {memory: 16GiB, clusters: 3}", 16 << 30, 3),
        ("Limits:\n  Memory: 16 GB\n  clusters:\n", 16 << 30, None),
        ("limits:\n", None, None),
    ],
)
def test_limits_come_from_the_file(config, text, memory, clusters):
    config.write_text(text)
    assert vars(load_settings().limits) == {"memory": memory, "clusters": clusters}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("limits: 16GiB", "write memory and clusters under it"),
        ("limits:\n  memry: 1G", "(?s)line 2: unknown setting 'memry'.*did you mean memory"),
        ("limits:\n  memory: 16384", "limits.memory in .*line 2.*write 16384MiB"),
        ("limits: {clusters: -1}", "whole number"),
        ("limits: {clusters: 1, clusters: 2}", "limits.clusters is set twice"),
    ],
)
def test_a_faulty_limit_is_named(config, text, message):
    config.write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_settings()
