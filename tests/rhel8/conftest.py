import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def toolchain(koine):
    """The folder that packaging/rhel8-toolchain has filled."""
    return Path(os.environ.get("RHEL8_TOOLCHAIN", koine.build.parent / "rhel8-toolchain"))


@pytest.fixture(scope="session")
def tree(koine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball")
    tarball, = koine.build.glob("packages/*.tar.gz")
    koine.run("tar", "xf", tarball, "--strip-components=1", cwd=folder).check_returncode()
    return folder
