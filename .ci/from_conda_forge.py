"""Installs a program from conda-forge, with the library that dagfuse itself uses: from_conda_forge.py SPEC FOLDER"""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(spec, folder):
    records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
