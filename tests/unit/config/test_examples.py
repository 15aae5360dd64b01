"""The starter file, the examples and the schema agree with the reader."""

import re

import jsonschema
import pytest
import yaml

from provisioner.config import ClusterSpec, json_schema, load, starter
from provisioner.config.values.versions import EXAMPLE_MINOR
from provisioner.errors import ConfigError


@pytest.fixture(scope="module")
def validator():
    schema = json_schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.parametrize("name", ["demo", "0123", "no", "null"])
def test_the_starter_loads_as_it_is(file, name):
    spec = file.load(starter(name))
    assert (spec.name, spec.node_count, spec.warnings) == (name, 4, ())


def test_the_starter_loads_with_every_setting_uncommented(file, validator):
    content = re.sub(r"(?m)^( *)# (?= *[\w-]+:)", r"\1", starter("demo"))
    assert file.load(content).kubeadm
    validator.validate(yaml.safe_load(content))


def test_the_starter_refuses_an_unfit_name():
    with pytest.raises(ConfigError, match="write my-lab"):
        starter("My Lab")


def test_the_examples_load_without_warnings_and_fit_the_schema(repository, validator):
    paths = list((repository / "docs/examples").glob("*.yml"))
    assert paths
    for path in paths:
        spec = load(path)
        assert spec.warnings == ()
        validator.validate(yaml.safe_load(path.read_text()))
        validator.validate(spec.to_json())


def test_every_kubernetes_that_is_suggested_is_the_one_example(repository):
    texts = [starter("demo"), *(path.read_text() for path in (repository / "docs/examples").glob("*.yml"))]
    texts += re.findall(
        r"provisioner (?:upgrade|image build) .*", (repository / "docs/upkeep.md").read_text()
    )
    for wrong in ("newest", "1.20", 1.4):
        with pytest.raises(ConfigError) as refusal:
            ClusterSpec(name="a", kubernetes=wrong)
        texts += re.findall(r"such as [^:]*", str(refusal.value))
    assert set(re.findall(r"(?<![\d.])1\.\d\d\b", "\n".join(texts))) == {EXAMPLE_MINOR}


def test_the_reference_page_names_every_key(repository):
    names, schema = ("cluster-file", "addons", "remote", "firewalls"), json_schema()
    page = "".join((repository / f"docs/{name}.md").read_text() for name in names)
    for section in (schema, *schema["$defs"].values()):
        for key in section["properties"]:
            assert re.search(rf"`[\w.]*{key}[`.]", page), key


def test_the_schema_takes_short_forms(validator):
    validator.validate({"name": 123, "control_plane": 1, "workers": 2, "network": None, "kubernetes": 1.34})


@pytest.mark.parametrize(
    "keys", [{"wrokers": 1}, {"workers": [{"cpu": 1}]}, {"os": "arch"}, {"workers": {"memory": "lots"}}]
)
def test_the_schema_refuses_mistakes(validator, keys):
    assert not validator.is_valid({"name": "a", **keys})
