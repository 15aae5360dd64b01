import pytest

from provisioner import ConfigError, load_names


@pytest.fixture
def read(tmp_path):
    def load(content):
        (tmp_path / "names").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_names(tmp_path / "names")

    return load


@pytest.mark.parametrize(
    "content",
    [
        "ana\nben-2\n",
        "ana\rben-2",
        "Student\nana\nben-2\n",
        "\ufeffName\r\nAna\r\nBEN-2\r\n\r\n",
        "Student name\t\r\nana\t\r\nben-2\t\r\n".encode("utf-16"),
        'sep=;\n"ana";;\n;;\n;"ben-2";\n',
        "# term 1, group A\n  ana\xa0 # late\n\nben-2,\n",
        "# caf\xe9\nana\nben-2".encode("cp1252"),
    ],
)
def test_a_file_as_it_is_saved_gives_the_same_names(read, content):
    assert read(content) == ["ana", "ben-2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ana\n\nben\nAna\n", 'line 4: "Ana" repeats the name on line 1'),
        ("ana\nJos\xe9 M\n", "line 2: .*; write jose-m"),
        ("ana\nJos\xe9\n".encode("cp1252"), "line 2: .*not UTF-8"),
        ("ana,ana@example.org\n", "line 1: .* has 2 columns"),
        ("a b\nben\nc_d\n", "(?s)line 1: .*line 3: "),
        ("ana\n#N/A\n#REF!,\nben#2\n", "(?s)line 2: .*line 3: .*line 4: "),
        ("name\n\n", "has no names"),
        (b"PK\x03\x04rest", "is a workbook"),
        ("".join(f"n{n}\n" for n in range(1001)), "the limit is 1000"),
        ("#" * 300_000, "is over 256 KiB"),
    ],
    ids=range(10),
)
def test_a_fault_is_named_with_its_line(read, content, message):
    with pytest.raises(ConfigError, match=message):
        read(content)


def test_only_a_first_line_can_be_a_heading(read):
    assert read("ana\nname\n") == ["ana", "name"]
