"""Kernel methods need memory as the square of the images. What cannot fit is refused at once."""

import psutil

from sclre.errors import TooLarge


def require_memory(needed: float, what: str) -> None:
    available = psutil.virtual_memory().available
    if needed > available:
        raise TooLarge(
            f"{what} would need {needed / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB "
            "is free. Use fewer images."
        )
