"""What counts as the same result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TOLERANCE = 1e-4


def relative_error(results: Sequence[Array], references: Sequence[Array]) -> float:
    """The largest difference as a share of its output's largest magnitude."""
    if [result.shape for result in results] != [reference.shape for reference in references]:
        return np.inf
    errors = [0.0]
    for result, reference in zip(results, references, strict=True):
        wanted = reference.astype(np.float64)
        errors.append(np.abs(result - wanted).max(initial=0) / np.abs(wanted).max(initial=1e-30))
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))
