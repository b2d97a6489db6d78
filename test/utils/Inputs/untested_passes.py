"""Prints each pass on the standard input that no lit test in a folder runs."""

import re
import sys
from pathlib import Path

tested = set()
for suffix in ("plait", "onnxtxt", "test"):
    for test in Path(sys.argv[1]).rglob(f"*.{suffix}"):
        for command in re.findall(r"RUN:(.*)", test.read_text(errors="replace")):
            tested.update(command.split())

for line in sys.stdin:
    flag = line.split()[0]
    if flag not in tested:
        print(flag)
