"""What of a manifest goes into its chart."""

import json

import pytest
import yaml

from provisioner import ConfigError
from provisioner.kube import manifests
from tests.support.texts import LIST_OF_DEFINITIONS, NOT_YAML

MAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
[DEFINITION] = yaml.safe_load(LIST_OF_DEFINITIONS)["items"]


def split(text, folder):
    """The chart's objects, and the definitions that stay out of it."""
    definitions = manifests.write_chart(text, "a.yml", "default", folder)
    charted = filter(None, yaml.safe_load_all((folder / "objects.yaml").read_text()))
    return list(charted), [yaml.safe_load(each) for each in definitions.values()]


def listed(*items, kind="List", version="v1"):
    return {"apiVersion": version, "kind": kind, "items": items}


BARE = {key: DEFINITION[key] for key in ("metadata", "spec")}
EXPORTED = DEFINITION | {"metadata": DEFINITION["metadata"] | {"resourceVersion": "7", "uid": "a-b"}}


@pytest.mark.parametrize(
    "document",
    [
        listed(MAP, DEFINITION),
        listed(MAP, listed(DEFINITION)),
        listed(MAP, EXPORTED),
        listed(MAP, listed(BARE, kind="CustomResourceDefinitionList", version=DEFINITION["apiVersion"])),
    ],
    ids=["list", "nested", "exported", "typed"],
)
def test_definitions_in_a_list_stay_out_of_the_chart(document, tmp_path):
    assert split(json.dumps(document), tmp_path) == ([MAP], [DEFINITION])


def test_definitions_are_struck_from_an_older_chart_and_nothing_else_is():
    older = f"{LIST_OF_DEFINITIONS}---\n{json.dumps(MAP)}"
    assert list(yaml.safe_load_all(manifests.without_definitions(older))) == [MAP]
    assert manifests.without_definitions("# kept\nkind: A") == "# kept\nkind: A"


@pytest.mark.parametrize(
    "text",
    [json.dumps(MAP, indent="\t"), "apiVersion: v1\nkind: ConfigMap\t\nmetadata:\n  name: a\t# note\n"],
    ids=["json", "yaml"],
)
def test_tabs_that_kubectl_takes_are_taken(text, tmp_path):
    assert split(text, tmp_path) == ([MAP], [])


@pytest.mark.parametrize(("text", "cause"), NOT_YAML.values(), ids=NOT_YAML)
def test_a_manifest_that_is_not_yaml_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(ConfigError, match=f"a.yml.*{cause}"):
        split(text, tmp_path)
