import subprocess
from pathlib import Path

import pytest

from tests.deployed import container
from tests.deployed.debian import debian_root, shared_folder
from tests.support.tools import need_root


@pytest.fixture(scope="package")
def storage():
    need_root("starting containers")
    with shared_folder() as name:
        yield Path(name)


@pytest.fixture(scope="package")
def podman(storage):
    command = container.build_image(storage, debian_root())
    yield command
    subprocess.run(["umount", "--recursive", storage / "root/overlay"], capture_output=True)
