from pathlib import Path

import provisioner


def test_no_folder_has_more_than_fifteen_modules():
    packages = [file.parent for file in Path(provisioner.__file__).parent.rglob("__init__.py")]
    counts = {package: len(list(package.glob("[!_]*.py"))) for package in packages}
    assert {package: count for package, count in counts.items() if count > 15} == {}
