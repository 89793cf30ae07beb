import subprocess
import sys

import pytest
from hypothesis import settings

from calolab.transport import require_geant4

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def geant4():
    return require_geant4()


@pytest.fixture(scope="session")
def cli():
    def call(*arguments, **options):
        command = [sys.executable, "-m", "calolab", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **options)

    return call
