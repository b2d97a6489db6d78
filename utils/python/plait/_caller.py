"""Finds the user's line, so that errors and the IR can point at it."""

import inspect
import linecache
from itertools import islice


def caller() -> tuple[str, int, int, str]:
    """The file, line, byte column and text of the innermost code outside this package."""
    frame = inspect.currentframe()
    assert frame is not None
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _INTERNAL:
        frame = frame.f_back
    code = frame.f_code
    line, _, column, _ = next(islice(code.co_positions(), frame.f_lasti // 2, None))
    line = line or 1
    text = linecache.getline(code.co_filename, line, frame.f_globals)
    return code.co_filename, line, column or 0, text


# The builders are context managers.
_INTERNAL = {"plait", "contextlib"}
