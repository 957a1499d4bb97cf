"""Numbers in English words."""

import re

from num2words import num2words

_CURRENCIES = {"$": ("dollar", "cent"), "£": ("pound", "penny"), "€": ("euro", "cent")}


def cardinal(written: str | int, british: bool = False) -> str:
    whole, _, fraction = re.sub("[, ]", "", str(written)).partition(".")
    words = _in_words(whole or 0, "cardinal", british)
    return f"{words} point {digits(fraction)}" if fraction else words


def ordinal(written: str | int, british: bool = False) -> str:
    return _in_words(str(written).replace(",", ""), "ordinal", british)


def digits(written: str) -> str:
    """One by one, with a comma between the groups."""
    return ", ".join(" ".join(map(cardinal, group)) for group in re.findall(r"\d+", written))


def year(number: int, british: bool) -> str:
    century, rest = divmod(number, 100)
    if number % 1000 < 10:
        return cardinal(number, british)
    return f"{cardinal(century)} {_pair(rest) if rest else 'hundred'}"


def clock(hour: int, minute: int, half: str | None) -> str:
    """`half` is a or p."""
    if half:
        # With stops between them these are read as letters, and not as "a" or "am".
        return f"{clock(hour, minute, None) if minute else cardinal(hour)} {half.upper()}.M"
    if minute:
        return f"{cardinal(hour)} {_pair(minute)}"
    if hour == 0:
        return "midnight"
    return cardinal(hour) + (" o'clock" if hour <= 12 else " hundred")


def money(sign: str, amount: str, scale: str | None, british: bool) -> str:
    unit, coin = _CURRENCIES[sign]
    whole, _, fraction = amount.replace(",", "").partition(".")
    if scale or len(fraction) > 2:
        return " ".join(filter(None, [cardinal(amount, british), scale, f"{unit}s"]))
    units, coins = int(whole), int(fraction.ljust(2, "0"))
    said_units = f"{cardinal(units, british)} {unit}{'s' * (units != 1)}"
    said_coins = f"{cardinal(coins)} {coin if coins == 1 else 'pence' if sign == '£' else 'cents'}"
    return f"{said_units} and {said_coins}" if units and coins else said_coins if coins else said_units


def _in_words(number: str | int, kind: str, british: bool) -> str:
    words: str = num2words(int(number), to=kind).replace(",", "")
    return words if british else words.replace(" and ", " ")


def _pair(number: int) -> str:
    return f"oh {cardinal(number)}" if number < 10 else cardinal(number)
