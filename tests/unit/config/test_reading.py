"""How a file was saved or spelt does not change what it means."""

import json
import time

import pytest
import yaml

from provisioner.config import cluster_name, load
from provisioner.errors import ConfigError

CLEAN = """\
name: test1
kubernetes: "1.40"
tags: [café 🚀]
control_plane:
  count: 1
  memory: 4GiB
workers:
  count: 2
autostart: true
"""
AS_JSON = json.dumps(yaml.safe_load(CLEAN), indent="\t")

SAME = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-le without a mark": CLEAN.encode("utf-16-le"),
    "utf-16-be without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "latin-1 in a comment": "# é\n".encode("latin-1") + CLEAN.encode(),
    "cp1252 in a comment": "# “é” \N{EN DASH} €\r\n".encode("cp1252") + CLEAN.encode(),
    "json with tabs, saved on windows": AS_JSON.replace("\n", "\r\n").encode("utf-16"),
    "json with tabs and surrogate pairs": AS_JSON,
    "json with tabs around it": f"\n\t{AS_JSON}\n\t\n",
    "json with a bare version": AS_JSON.replace('"1.40"', "1.40"),
    "document markers": f"---\n{CLEAN}...\n",
    "a last, empty document": f"{CLEAN}---\n",
    "empty sections": f"{CLEAN}network:\nssh: {{}}\nkubeadm: ~\naddons: []\netcd:\n  count:\n",
    "quoted numbers": CLEAN.replace("count: 2", "count: '2'").replace("true", '"true"'),
    "letter case": CLEAN.replace("name: test1", "Name: TEST1").replace("GiB", "gib") + "OS: Debian-13\n",
    "camel case": CLEAN.replace("control_plane", "controlPlane"),
    "v before the version": CLEAN.replace('"1.40"', "v1.40"),
    "bare version": CLEAN.replace('"1.40"', "1.40"),
    "yes": CLEAN.replace("true", "Yes"),
    "count alone": CLEAN.replace("workers:\n  count: 2", "workers: 2"),
    "list of one pool": CLEAN.replace("  count: 2", "- {name: worker, count: 2}"),
    "merge keys": "x-a: &a {count: 1}\nx-b: &b {count: 9, cpus: 2}\n"
    + CLEAN.replace("count: 1", "<<: [*a, *b]").replace("count: 2", "count: 2\n  <<: *b"),
    **{size: CLEAN.replace("4GiB", size) for size in ("4G", "4 GB", "4Gi", "4096MiB", "4", "4.0", "4\xa0GB")},
}


@pytest.mark.parametrize("variant", SAME)
def test_a_variant_loads_as_the_clean_file_does(file, variant):
    spec = file.load(SAME[variant])
    assert spec == file.load(CLEAN)
    assert (spec.kubernetes, spec.control_plane.memory, spec.warnings) == ("1.40", 4 * 2**30, ())


@pytest.mark.parametrize("name", ["123", "0123", "no", "1e3", "0x1f", "2024-01-02"])
def test_a_name_is_what_was_typed(file, name):
    assert file.load_with(f"name: {name}").name == name


def test_a_backslash_in_json_stays_a_backslash(file):
    tags = ("\\ud83d\\ude80", "\\🚀", "a/b")
    assert file.load(json.dumps({"name": "a", "tags": tags}).replace("/", "\\/")).tags == tags


def test_label_values_are_what_was_typed(file):
    spec = file.load_with("workers: {labels: {a: no, b: 1.30, c: 0123, d: null, e: , F: True}}")
    assert spec.workers[0].labels == {"a": "no", "b": "1.30", "c": "0123", "d": "null", "e": "", "F": "True"}


def test_a_key_that_only_holds_an_anchor_is_named_in_a_warning(file):
    spec = file.load_with("defaults: &big {memory: 8G}\nworkers: {<<: *big, count: 1}")
    assert spec.workers[0].memory == 8 * 2**30
    assert "defaults" in spec.warnings[0]


def test_a_misspelt_key_is_not_taken_for_an_anchor_holder(file):
    assert "did you mean workers?" in file.refusal_of("wrokers: &w {count: 0}\netcd: *w")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name: a\nworkers: 1\nname: b\n", "line 3: name: repeats the key on line 1"),
        ("name: a\nNAME: b\n", "line 2: NAME: repeats the key name"),
        ("name: a\nworkers:\n\tcount: 1\n", "line 3: has a tab"),
        ("name: a\n---\nname: b\n", "line 2: a second document"),
        ("```yaml\nname: a\n```\n", "line 1: is a Markdown code fence"),
        ("name:\xa0a\nworkers: 1\n", "line 1: has a no-break space"),
        ("name: a\ntags: [x\n", "is not valid YAML"),
        ("name: {{ cluster }}\n", "line 1: a key must be text; quote"),
        ("name: !vault abc\n", "line 1: name: starts with !"),
        ("name: a\nworkers: &w [*w]\n", "line 2: a value starts with *, but names no finished anchor"),
        ("- name: a\n", "must be a mapping"),
        ("", "name: is required"),
        ("name: a\ntags: [é]\n".encode("latin-1"), "line 2: tags[0]: has bytes that are not UTF-8"),
        (b"name: a\r\nos: x\r\ntags: \x01\r\n", "line 3: has a character that is not text"),
        (b"PK\x03\x04\x14\x00", "line 1: has a character that is not text"),
    ],
)
def test_an_unreadable_file_gets_its_cause(file, content, message):
    assert message in file.refusal(content)


def _doubling(first, item):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {item.format(n=n)}\n" for n in range(25))


EXCESSES = {
    "large": ("#" * 2**20 + "\n", "larger than 1 MiB"),
    "deep": ("a: " + "[" * 500_000, "32 levels"),
    "deep json": ('{"a":' * 100_000, "32 levels"),
    "long": ("a: [" + "1," * 500_000 + "]", "10000 values"),
    "long json": (json.dumps({"a": ["é"] * 100_000}), "10000 values"),
    "aliases": (_doubling("x", "[*a{n}, *a{n}]"), "10000 values"),
    "merges": (_doubling("{k: v}", "{{a: {{<<: *a{n}}}, b: {{<<: *a{n}}}}}"), "10000 values"),
    "long aliases": (_doubling("x" * 900_000, "[*a{n}]"), "2 MiB"),
}


@pytest.mark.parametrize("excess", EXCESSES)
def test_an_excessive_file_is_refused_within_a_second(file, excess):
    content, message = EXCESSES[excess]
    started = time.process_time()
    assert message in file.refusal(content.encode())
    assert time.process_time() - started < 1


def test_a_path_that_is_no_file_is_refused(tmp_path):
    for path in (tmp_path, tmp_path / "absent.yml"):
        with pytest.raises(ConfigError, match="cannot be read"):
            load(path)


def test_the_name_is_found_among_faulty_keys(file):
    assert cluster_name(file.write("Name: Test1\nworkers: many\nworkers: 2\nbogus: 1\n")) == "test1"


@pytest.mark.parametrize("content", ["name: a\nname: b\n", "name: a\nName: b\n", "name: ../a\n", "os: x\n"])
def test_a_doubtful_name_is_not_guessed(file, content):
    with pytest.raises(ConfigError, match="name"):
        cluster_name(file.write(content))
