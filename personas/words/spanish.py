"""The written numbers that are spelled out for a Spanish voice. Any other is left, and so refused."""

import re

from num2words import num2words

_MONTH = "enero|febrero|marzo|abril|mayo|junio|julio|agosto|sep?tiembre|octubre|noviembre|diciembre"
_WHOLE = r"[1-9]\d{0,2}(?:\.\d{3}){1,3}|[1-9]\d{0,8}|0"
_FORMS = re.compile(
    r"(?<![\w$£€¥+])(?<!\d[-.,:/])(?:"
    r"(?P<hour>2[0-3]|[01]?\d):(?P<minute>[0-5]\d)"
    rf"|(?P<amount>{_WHOLE})(?:,(?P<cents>\d\d))? ?(?P<unit>€|\$|(?:euros?|dólar(?:es)?|pesos?)\b)"
    rf"|(?P<share>{_WHOLE}) ?%"
    r"|(?P<lead>(?i:número|código|clave|pin|cuenta|extensión|pedido|tarjeta)(?: es(?: el)?"
    r"|:)? )(?P<code>\d{3,})"
    rf"|(?P<first>0?1)(?= de (?i:{_MONTH}))"
    r"|(?P<digits>\d{2,4}(?:[- ]\d{2,4}){2,}|0\d+|(?!\d{1,3}000\b)\d{5,})"
    rf"|(?P<number>{_WHOLE})"
    r")(?![\w%°º/+]|[-.,:]\d)"
)
_UNITS = {"€": "euros", "$": "dólares"}


def cardinal(written: str | int) -> str:
    words: str = num2words(int(str(written).replace(".", "")), lang="es")
    return re.sub(r"uno(?= mil)", "ún", words).replace(" ún", " un")


def digits(written: str) -> str:
    """One by one, with a comma between the groups."""
    return ", ".join(" ".join(map(cardinal, group)) for group in re.findall(r"\d+", written))


def spelled_out(text: str) -> str:
    return _FORMS.sub(_say, text)


def _say(form: re.Match[str]) -> str:
    if form["hour"]:
        hour, minute = cardinal(form["hour"]).replace("uno", "una"), int(form["minute"])
        return f"{hour} y {cardinal(minute)}" if minute else f"{hour} en punto"
    if form["amount"]:
        unit = _UNITS.get(form["unit"], form["unit"])
        amount = cardinal(form["amount"]).replace("veintiuno", "veintiún").replace("uno", "un")
        said = f"{amount} {re.sub('(?<=r)es$|s$', '', unit) if amount == 'un' else unit}"
        return f"{said} con {cardinal(form['cents'])}" if int(form["cents"] or 0) else said
    if form["share"]:
        return f"{cardinal(form['share'])} por ciento"
    if form["code"] or form["digits"]:
        return (form["lead"] or "") + digits(form["code"] or form["digits"])
    return "primero" if form["first"] else cardinal(form["number"])
