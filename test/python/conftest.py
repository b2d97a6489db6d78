import os
import subprocess
from pathlib import Path

import pytest

import plait

# The tools come from the same build as the package.
os.environ["PATH"] = f"{Path(plait.__file__).parents[2] / 'bin'}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture
def shell(tmp_path):
    """Runs a command in the test's folder, checks its status and returns all that it prints."""

    def run(command, status=0):
        result = subprocess.run(
            command,
            shell=True,
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        assert result.returncode == status, result.stdout
        return result.stdout

    return run
