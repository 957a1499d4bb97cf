"""The ways in which people say a number."""

import random
import re
from itertools import groupby

from personas.words.numbers import cardinal, ordinal

_LONGEST_WHOLE = 6


def say_number(written: str, draw: random.Random, *, is_code: bool) -> str:
    """A code may be said in any of its forms. An amount, a date or a time has one."""
    if nth := re.fullmatch(r"([0-9]{1,6})[a-z]{2}", written):
        return ordinal(nth[1]).replace("-", " ")
    if time := re.fullmatch(r"([0-9]{1,2}):([0-9]{2})", written):
        return f"{_whole(int(time[1]))} " + ("o'clock" if time[2] == "00" else _pair(time[2]))
    head, *decimals = re.sub(r",(?=[0-9]{3}\b)", "", written).split(".")
    if not head.isdigit():
        return re.sub("[0-9]+", lambda part: f" {_singly(part[0])} ", written)
    is_amount = not is_code and _can_be_whole(head)
    said = _whole(int(head)) if is_amount else draw.choice(spoken_forms(head))
    return " point ".join([said, *(_singly(re.sub(r"\D", "", part)) for part in decimals)])


def spoken_forms(digits: str) -> list[str]:
    """Digit by digit, with "oh", with "double", in pairs, and as one whole number."""
    odd = len(digits) % 2
    groups = [digits[at : at + 2] for at in range(odd, len(digits), 2)]
    forms = [_singly(digits), _with_doubles(digits)]
    if len(digits) > 1:
        forms.append(_singly(digits).replace("zero", "oh"))
        forms.append(" ".join([*_singly(digits[:odd]).split(), *map(_pair, groups)]))
    if _can_be_whole(digits):
        forms.append(_whole(int(digits)))
    return list(dict.fromkeys(forms))


def _can_be_whole(digits: str) -> bool:
    return len(digits) <= _LONGEST_WHOLE and (digits == "0" or not digits.startswith("0"))


def _singly(digits: str) -> str:
    return " ".join(map(cardinal, digits))


def _with_doubles(digits: str) -> str:
    runs = [(digit, len(list(run))) for digit, run in groupby(digits)]
    times = {2: "double", 3: "triple"}
    return " ".join(
        f"{times[count]} {_singly(digit)}" if count in times else _singly(digit * count)
        for digit, count in runs
    )


def _pair(digits: str) -> str:
    return _singly(digits).replace("zero", "oh") if digits[0] == "0" else _whole(int(digits))


def _whole(number: int) -> str:
    return cardinal(number).replace("-", " ")
