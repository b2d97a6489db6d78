"""Runs a command with its errors on the standard output, then prints its exit status."""

import subprocess
import sys

print("status", subprocess.run(sys.argv[1:], stderr=subprocess.STDOUT).returncode)
