"""The command-line options that several scripts take."""

import argparse
import os
from pathlib import Path


def positive(text: str) -> int:
    if (number := int(text)) <= 0:
        raise ValueError(text)
    return number


def make_parser(description: str | None) -> argparse.ArgumentParser:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plait/benchmark"
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--cache", type=Path, default=cache, help="where models are kept (default: %(default)s)")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="(default: all)")
    add("--rounds", type=positive, default=7, help="turns for each engine (default: %(default)s)")
    return parser
