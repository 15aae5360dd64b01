"""Install packages from conda-forge. This script runs under the checkout's Python, not the system's."""

import argparse
import asyncio
import sys
from pathlib import Path

try:
    import rattler
except ImportError:
    sys.exit(f"{sys.executable} has no py-rattler: run `make setup`")

CHANNELS = ["conda-forge"]
PLATFORMS = ["linux-64", "noarch"]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the folder to install into")
    parser.add_argument("specs", nargs="+", help="packages, such as traefik=3.7.1")
    parser.add_argument("--index-cache", type=Path, required=True, help="where the channel's index is kept")
    parser.add_argument("--downloads", type=Path, required=True, help="where packages are downloaded to")
    parser.add_argument("--no-deps", action="store_true", help="install only the packages named")
    parser.add_argument("--relocate-prefix", type=Path, help="where the folder will be moved to")
    return parser.parse_args()


async def newest(gateway, spec):
    """Without the solver, which would fail for want of a dependency that is not going to be installed."""
    found = await gateway.query(CHANNELS, PLATFORMS, [spec], recursive=False)
    records = [record for platform in found for record in platform]
    if not records:
        sys.exit(f"conda-forge has no {spec}")
    return max(records, key=lambda record: (record.version, record.build_number, record.file_name))


async def install(arguments):
    client = rattler.Client([rattler.networking.RetryMiddleware()])
    gateway = rattler.Gateway(cache_dir=arguments.index_cache, client=client)
    if arguments.no_deps:
        records = [await newest(gateway, spec) for spec in arguments.specs]
    else:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(CHANNELS, arguments.specs, gateway, PLATFORMS, virtual_packages=machine)
    await rattler.install(
        records,
        arguments.prefix,
        cache_dir=arguments.downloads,
        alternative_target_prefix=arguments.relocate_prefix,
        client=client,
        show_progress=False,
    )


if __name__ == "__main__":
    asyncio.run(install(parse_arguments()))
