"""Doubles as the contract writes them inside text."""

from functools import lru_cache
from math import isfinite

UNAVAILABLE = "(unavailable)"


def shortest(value: float) -> str:
    """Write the fewest digits that read back as `value`: `0.1`, `100`, `1E-05`, `1.5E+19`."""
    if not isfinite(value):
        return UNAVAILABLE
    if not value:
        return "0"
    mantissa, _, exponent = repr(float(value)).partition("e")
    if not exponent:
        return mantissa.removesuffix(".0")
    if exponent == "+16":  # Python turns to an exponent one power of ten before the contract does.
        whole, _, fraction = mantissa.partition(".")
        return whole + fraction.ljust(16, "0")
    return f"{mantissa}E{exponent}"


@lru_cache(maxsize=1024)
def fixed(value: float, places: int) -> str:
    """Write `places` decimals, rounding to 15 significant digits and then half away from zero."""
    if not isfinite(value):
        return UNAVAILABLE
    mantissa, _, exponent = f"{abs(value):.14e}".partition("e")
    digits = int(mantissa.replace(".", ""))
    shift = int(exponent) - 14 + places
    units = digits * 10**shift if shift >= 0 else (digits + 10**-shift // 2) // 10**-shift
    text = str(units).zfill(places + 1)
    if places:
        text = f"{text[:-places]}.{text[-places:]}"
    return "-" + text if value < 0 else text
