import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import released
from tests.support.programs import run

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Release:
    """A release's tree, and a folder with what store.py has stored under it."""

    tree: Path
    stored: Path

    @property
    def examples(self):
        return self.tree / "docs/examples"

    def script(self, tree, name, *arguments):
        """Run a script under `tree`, without the settings of whoever runs the tests."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PROVISIONER_", "LIBVIRT_"))}
        environment = inherited | {"PROVISIONER_CONFIG": os.devnull}
        return run(*released.python(tree), HERE / name, *arguments, cwd=self.stored, env=environment).stdout

    def describe(self, tree):
        """The surface of `tree`, as it shows on this release's examples and clusters."""
        uri = (self.stored / "uri").read_text()
        description = json.loads(self.script(tree, "describe.py", self.examples, uri))
        assert description.pop("package") == str(tree / "provisioner")
        return description


@pytest.fixture(scope="session", params=released.RELEASES)
def release(request, tmp_path_factory):
    paths = ("provisioner", "playbooks", "docs/examples", "tests/support")
    tree = released.unpack(request.param, tmp_path_factory.mktemp("release"), paths)
    made = Release(tree, tmp_path_factory.mktemp("stored"))
    (made.stored / "uri").write_text(made.script(tree, "store.py", made.examples).strip())
    return made
