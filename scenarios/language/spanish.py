"""Spanish: its numbers, and how agents word their questions. Its lines and lists are in spanish.toml."""

import random
import re
import unicodedata
from collections.abc import Iterator, Sequence

from personas.words.spanish import cardinal
from scenarios.language.base import DATE, WORD_OR_DIGIT, Asking, Language, Numerals, Vocabulary, Wording

# From a text to its words.


def _fold(text: str) -> str:
    """Recognisers and hurried writers leave accents out."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.casefold()))


_VALUES = {_fold(cardinal(n)): n for n in (*range(30), *range(30, 100, 10), *range(100, 1000, 100))}
_VALUES |= {word.removesuffix("os") + "as": n for word, n in _VALUES.items() if n > 100}
_VALUES |= {"ciento": 100, "veintiun": 21, "veintiuna": 21}
_SCALES = {"mil": 1000, "millon": 1_000_000, "millones": 1_000_000}
_REWRITES = [
    (re.compile(pattern), written)
    for pattern, written in {
        r"(?<=\d)[:.]00\b|\ben punto\b|(?<=\d)\.?[\u00ba\u00aa\u00b0]": " ",
        r"(?<![a-z])([ap])\. ?m\b": r"\1m",
        r"\bpor ciento\b": " ",
        # Elsewhere these are the article.
        r"(?:(?<=nta y )|(?<=\bla ))una?\b|\bun(?= mil)|\bprimero(?= de )": "uno",
        r"\b(las? \w+) y media\b": r"\1 30",
        r"\b(las? \w+) y cuarto\b": r"\1 15",
        r"\b(las? (?!treinta|cuarenta|cincuenta)\w+) y (?=(?:diez|dieci|quince|veint|trei"
        r"|cuare|cincue))": r"\1, ",
        r"\b(?:ok|okay|okey)\b": "vale",
    }.items()
]


def _split(text: str) -> list[str]:
    for pattern, written in _REWRITES:
        text = pattern.sub(written, text)
    # A comma parts "doscientos, treinta", but not "cuatro mil, setecientos".
    clauses = re.split(r"(?<!mil)(?<!millon)(?<!millones)[,.;:]", text)
    return [word for clause in clauses for word in _with_digits(WORD_OR_DIGIT.findall(clause))]


def _with_digits(words: Sequence[str]) -> Iterator[str]:
    at = 0
    while at < len(words):
        if words[at] in _VALUES or (words[at] == "mil" and list(words[at + 1 : at + 2]) != ["gracias"]):
            value, at = _number(words, at)
            yield from str(value)
        else:
            yield words[at]
            at += 1


def _number(words: Sequence[str], at: int) -> tuple[int, int]:
    """The number that starts here, and where it ends. `room` is what the next word must stay under."""
    total, group, room, scale = 0, 0, 1000, 10**9
    while at < len(words):
        word, after = words[at], "".join(words[at + 1 : at + 2])
        if _SCALES.get(word, scale) < scale:
            scale = _SCALES[word]
            total, group, room = total + (group or 1) * scale, 0, 1000
        elif word == "y" and group % 100 in range(20, 100, 10) and 0 < _VALUES.get(after, 0) < 10:
            room = 10
        elif _VALUES.get(word, room) < room and (_VALUES[word] or not total + group):
            group += _VALUES[word]
            room = 100 if _VALUES[word] >= 100 and word != "cien" else 0
        else:
            break
        at += 1
    return total + group, at


# The ways in which people say a number.

_LONGEST_WHOLE = 6


def _say_number(written: str, draw: random.Random, *, is_code: bool) -> str:
    if time := re.fullmatch(r"([0-9]{1,2}):([0-9]{2})", written):
        return f"{cardinal(time[1])} " + ("en punto" if time[2] == "00" else _pair(time[2]))
    head, *rest = re.split("([.,])", re.sub(r"[.,](?=[0-9]{3}\b)", "", written))
    if not all(map(str.isdigit, (head, *rest[1::2]))):
        return re.sub("[0-9]+", lambda part: f" {_singly(part[0])} ", written)
    said = cardinal(head) if not is_code and _can_be_whole(head) else draw.choice(spoken_forms(head))
    return " ".join([said, *({",": "coma", ".": "punto"}.get(part) or _singly(part) for part in rest)])


def spoken_forms(digits: str) -> list[str]:
    """Digit by digit, in pairs, and as one whole number."""
    odd = len(digits) % 2
    pairs = (_pair(digits[at : at + 2]) for at in range(odd, len(digits), 2))
    forms = [_singly(digits), " ".join([*_singly(digits[:odd]).split(), *pairs])]
    return list(dict.fromkeys(forms + [cardinal(digits)] * _can_be_whole(digits)))


def _can_be_whole(digits: str) -> bool:
    return len(digits) <= _LONGEST_WHOLE and (digits == "0" or not digits.startswith("0"))


def _singly(digits: str) -> str:
    return " ".join(map(cardinal, digits))


def _pair(digits: str) -> str:
    return _singly(digits) if digits[0] == "0" else cardinal(digits)


_MONEY = r"(?:€|\$|(?:euros?|d[oó]lares|pesos)\b)"
# Numbers are found in the text as it is written, with or without its accents.
_WRITTEN = "|".join([*_VALUES, *_SCALES]).translate({ord(a): f"[{a}{b}]" for a, b in ("eé", "oó", "uú")})
_PART = rf"(?:{_WRITTEN}|\d)\b"
_NUMBER = rf"\b(?:\d[\d,.]{{0,15}}\d|{_PART}(?:(?:(?<=mil),)? (?:y )?{_PART}){{0,15}})"
_CURRENCY = "eur|usd|mxn|cop|ars|clp"
_UNIT = (
    rf"euros?|d[oó]lares|pesos|soles|libras|bol[ií]vares|quetzales|colones|lempiras|c[eé]ntimos|centavos"
    rf"|(?:{_CURRENCY})(?! ?\d)"
    r"|por ciento|puntos|millas|cr[eé]ditos|unidades|art[ií]culos|piezas|pasos|calor[ií]as|personas|veces"
    r"|(?:kil[oó]|mil[ií]|cent[ií])?(?:gramos|metros|litros|vatios)|kilos|megas|gigas|toneladas"
    r"|kg|km|mg|ml|kwh|[mg]b|segundos|minutos|horas|d[ií]as|semanas|meses|a[nñ]os"
)
_NUMERALS = Numerals(
    say=_say_number,
    times={"doble": 2, "triple": 3},
    joiners=("guion", "barra", "diagonal"),
    at="arroba",
    dot="punto",
    gloss=re.compile(r"\b([a-z]),? (?:de|como en|como) \1\w+", re.IGNORECASE),
    thousands=re.compile(r"(?<=\d)[.,](?=\d{3}\b)|(?<=mil),|(?<=millones),"),
    clause_end=re.compile(r"(?<!mil)(?<!millones)[,.;:!?](?=\s)|(?<=\d\d)\s|[()¿¡\n\u2014]|\*\*"),
    quantity=re.compile(rf"{DATE}|\b\d{{1,9}}[.:]\d\d\b|(?<=[aeiolr] de) (?:19|20)\d\d\b"),
    punctuated=re.compile(
        rf"(?<![\d.:/])(?:\d{{1,12}}[.:](?!00)\d\d?|\d\d?/\d\d?/\d{{2,4}}"
        rf"|\d[\d.]{{0,12}},\d\d?(?= ?{_MONEY}))"
        r"(?![.:/]?\d)"
    ),
    measured=re.compile(
        rf"(?:[$€£]|\bS/|\b(?:{_CURRENCY}))[ *]{{0,3}}[\d,.]{{0,15}}\d"
        rf"|{_NUMBER}\** ?(?:(?:{_UNIT})\b|[%$€£](?! ?\d))"
        r"|\b(?:(?:saldo|total|precio|coste|costo|cargo|importe|monto|reembolso)(?: actual| disponible)?"
        r"(?: es| era| ser[aá])?(?: de|:)?"
        rf"|cuesta|asciende a) {_NUMBER}",
        re.IGNORECASE,
    ),
    paid=re.compile(
        rf"\b(?:pag(?:ar|a|ue)|env[ií](?:ar|a|e)|transf(?:erir|iera|iere)"
        rf"|(?:ingres|deposit|retir)(?:ar|a|e)) {_NUMBER}",
        re.IGNORECASE,
    ),
    labelled=re.compile(
        r"(?:#|\b(?:n[uú]mero|c[oó]digo|referencia|pedido|orden|reserva|cita|cuenta|tarjeta|p[oó]liza|billete"
        rf"|factura|caso|vuelo|habitaci[oó]n|receta)(?P<link> es(?: el)?|:)? )"
        rf"(?P<number>{_NUMBER})",
        re.IGNORECASE,
    ),
    uncounted=re.compile(
        "correcto|verdad|cierto|vale|si|no|por|gracias|es|era|esta|tiene|ha|desea|quiere|puedo|y|o|pero"
        "|entonces|que|para|a|al|en|de|del|con|como|le|lo|la|el|me|se|su|ahora|hoy"
    ),
)

# How agents ask and answer. A question looks like a statement here, so only known wordings ask for a yes.

_START = r"(?:^|[,;:¿¡\u2014-] ?)"
_ASKING = r"(?:^|¿)(?:y |pero |entonces,? )?"
_COULD = r"(?:pued|podri)(?:e|es|a|as)"
_PRONOUNS = r"(?:me |nos |le |te )?(?:lo |la )?"
_MISSED = (
    r"\bno (?:le |la |lo |te |se )?(?:he |hemos )?(?:podido |pude |logre |logro |alcance a )?"
    r"(?:entend|entiend|oi|escuch|capt|comprend)|\bse (?:ha |le |te )?cort(?:o|ado)\b"
    r"|¿(?:perdon|perdone|disculpe|como|como dice|mande)\?"
)
_GIVE = (
    r"(?:dec(?:ir|is)|dices?|di(?:ga|me)|dar|das?|de(?=me)|indi(?:c|qu)(?:ar|as?|e)"
    r"|(?:facilit|proporcion)(?:ar|as?|e)"
    r"|deletre(?:ar|as?|e)|leer|lees?|lea|aclar(?:ar|as?|e)|rep[ei]t(?:ir|es?|a)|dict(?:ar|as?|e)"
    r"|introdu(?:cir|zca|ce)|ingres(?:ar|a|e)|mar(?:car|que)|tecle(?:ar|a|e))(?:me|nos)?(?:l[oa]s?)?\b"
)
_DETAIL = r"(?:numero|nombre|apellido|fecha|direccion|codigo|correo|datos|dni|telefono|identidad)"
_WISHES = r"(?:deseas?|quieres?|querias?|gustaria|prefieres?|necesitas?)"
_NUMBER_WORD = "|".join(_VALUES)
_WORDING = Wording(
    sentence=re.compile(
        r"(?:\b(?:Dra?|Sr|Sra|Srta|Uds?|n[uú]m)\.|\b[ap]\. ?m\.(?= [a-z])|\.(?=\w)|[^.!?\n])+[.!?]*"
    ),
    clause_end=re.compile(r"[,;\u2014]| - |\bo\b"),
    closer=re.compile(
        r"\b(?:(?:algo|nada|que|cosa|duda|pregunta|consulta) mas|algun[oa]? otr[oa]"
        r"|otra (?:cosa|duda|consulta)"
        r"|(?:es|seria|era) todo\b(?! correcto))\b"
    ),
    question=re.compile(rf"\b(?:que|cual|puedo|procedo|cancelo|{_WISHES})\b"),
    fallback=re.compile(r"(?:si no\b|si (?:es asi|es correcto)|de lo contrario|en caso contrario|de no ser)"),
    condition=re.compile(r"\b(?:si|cuando) (?:necesit\w+|(?:tienes?|tengas?|le surge) (?!el |su |tu ))"),
    confirms=re.compile(
        r"\b(?:es|son) (?:eso |esto |todo )?(?:correct[oa]s?|asi|cierto)\?|¿(?:es|son) (?:\w+ )?correct"
        rf"|{_START}(?:correcto|verdad|cierto|de acuerdo|vale|si|no|esta bien|conforme)\?|\bsi o no\b"
        r"|\b(?:diga|di|responda|responde|conteste|escriba"
        r"|escribe)(?: con)? \W?(?:si\b(?! [a-z]{2}\w* [a-z])|confirm)"
        rf"|(?:¿|^|por favor,? |{_COULD} |necesito que ){_PRONOUNS}confirm(?:as?|es?|ar)(?:me)?(?:lo)?\b"
        rf"(?! (?:por favor )?(?:sus?|tus?|el|la|los) [a-z ]{{0,40}}{_DETAIL}\b(?!.*(?:\d|\bes\b)))"
        r"|\b[st]u (?:confirmacion|aprobacion|autorizacion|visto bueno)\b"
        rf"|{_ASKING}(?:has? dicho|dijo|dijiste|quiso decir|(?:se|te) refieres? a"
        r"|(?:lo )?(?:he entendido|entendi) bien"
        r"|(?:le|te) parece bien|estas? (?:usted )?de acuerdo)"
        r"|\b(?:digame|dime|indiqueme|aviseme) si .{0,60}(?:correct|proced|continu)"
    ),
    proposes=re.compile(
        rf"{_ASKING}(?:(?:le|te) )?{_WISHES}\b|\bestas? (?:usted )?segur[oa]"
        rf"|¿{_PRONOUNS}(?:proced|cancel|anul|cambi)"
    ),
    repeat=re.compile(rf"\brep[ei]t(?:ir|e|a)|\b{_GIVE}.{{0,30}}(?:de nuevo|otra vez|nuevamente)|{_MISSED}"),
    requests=re.compile(
        rf"(?:{_START}(?:y )?|por favor,? |\b{_COULD} (?:usted )?|necesito que ){_PRONOUNS}{_GIVE}"
        rf"|{_MISSED}|\bnecesit(?:o|are|aria|amos) (?:su|tu|el|la|un|saber)\b|\b{_DETAIL},? por favor"
        rf"|\b(?:confirm|verifi[cq])\w+ (?:por favor )?(?:sus?|tus?|el|la|los) [a-z ]{{0,40}}{_DETAIL}\b.*\?"
        r"|^(?:confirme|verifique)(?:me)? |\b(?:le|te|la|lo) escucho\b|\btomese su tiempo"
        rf"|{_START}(?:adelante|continue|prosiga|siga)(?:,? por favor)?[.!]*$"
    ),
    open=re.compile(
        rf"(?:{_ASKING}|, y )(?:(?:a|de|en|para|con|por|desde|hasta|sobre) )?"
        r"(?:que|cual(?:es)?|quien|donde|cuando|como|cuant[oa]s?)\b"
        r"|¿(?:tienes?|sabes?) (?:a (?:la )?mano )?(?:el|su|tu)\b"
    ),
    yes_or_no=re.compile(
        rf"{_ASKING}{_PRONOUNS}(?:es|son|era|seria|estas?|hablo con|se trata|viene|va|puedo|podemos|debo"
        r"|(?:proced|cancel|anul|cambi|confirm|reserv|elimin|borr|envi|continu|agend"
        r"|reprogram)(?:o|amos|emos)"
        r"|muevo|sigo|seguimos|hago)\b|\bpara confirmar\b"
        # A bare read-back: "¿El pedido 4709?"
        rf"|\d{{3}}(?!.*(?:[,;\u2014]|\by\b))|(?:\d|\b(?:{_NUMBER_WORD}))\W*$"
    ),
    wants_more=re.compile(
        rf"¿{_PRONOUNS}{_COULD} |\brecuerdas?\b|(?:¿(?:y )?|\by )[st]us? [a-z ]+\?(?<!\d\?)"
    ),
    choice=re.compile(r"\bo\b(?! no)"),
    waits=re.compile(
        r"^(?:solo )?para confirmar|\b(?:aviseme|avisame|hagamelo saber|en cuanto (?:me|usted)"
        r"|si (?:lo |le |te )?(?:deseas?|quieres?|parece))\b"
    ),
    finished=re.compile(
        r"\b(?:adios|hasta (?:luego|pronto)|listo|hecho|buen dia|(?:he|hemos|ha sido|se ha"
        r"|queda|quedo|fue) \w+[ai]d[oa])\b"
    ),
    starts_over=re.compile(
        r"\b(?:(?:en que|como) (?:le |te |lo |la )?(?:puedo|podemos) (?:ayudar|servir)"
        rf"|que (?:{_WISHES}|quiere decir)(?: hacer)?\?"
        r"|a que se refiere|que puedo hacer)"
    ),
    which=re.compile(r"(?:¿|^)(?:(?:a|de) )?(?:que|cual(?! es\b)) (\w+)"),
    number_of=re.compile(r"\b(?:el|su|tu|ese|que|un) numero\b(?: del? (?:su |tu |la )?(\w+))?"),
    apology=re.compile(
        r"\b(?:lo (?:siento|sentimos)|lament\w+|disculp\w+|perdon\w*|desafortunadamente"
        r"|no (?:puedo|podemos|pude|es posible))\b"
    ),
    outage=re.compile(
        r"\b(?:(?:servicios?|sistemas?|asistente) (?:no (?:estan? |se encuentra )?disponibles?"
        r"|(?:estan? )?caidos?)"
        r"|fuera de servicio|algo (?:ha )?(?:salio|salido|ido|fallado)|(?:problemas?"
        r"|dificultades|fallos?|fallas?) tecnic"
        r"|(?:ha (?:ocurrido|producido|habido)|ocurrio|produjo|hubo) un error|error (?:interno"
        r"|inesperado|del servidor)"
        r"|(?:intent|llam|prueb|vuelv)\w+ .{0,25}mas tarde)"
    ),
)

# How agents ask for a caller's details.

_CLAUSE = r"(?:^|, |\b(?:favor|ahora|y|luego|primero|solo) )"
_TELL = r"(?:decir|dar|indicar|facilitar|proporcionar|confirmar|repetir|leer|introducir|ingresar|deletrear)"

_AT_DOOR = Asking(
    wants=(
        rf"{_CLAUSE}(?:digame|dime|deme|dame|(?:indique|indica|facilite|proporcione|lea|deletree)(?:me)?"
        r"|introduzca|introduce|ingrese|ingresa|teclee|escriba"
        r"|(?:diga|repita|confirme|confirmeme|marque|digite) (?:su|sus|tu|los|las)(?!.* es \w))\b"
        r"|(?:^|, |\b(?:y|con|en|de) )(?:cual|cuales|cuando|donde|quien|como) (?:es|son|fue|nacio|naciste"
        r"|vive|hablo|se llama|te llamas|tengo el gusto)\b|\b(?:en )?que (?:dia|fecha|ano|ciudad) nac"
        rf"|\b(?:puede|podria|puedes)(?: usted)? {_TELL}|\bme (?:dice|da|indica|facilita|confirma) "
        r"|\bcual(?:es)? (?:es|son) (?:sus?|tus?)\b|\b(?:digame|indiqueme|deme)\b"
        r"|\bnecesit(?:o|amos|are)\b(?! (?:enviar|cambiar|transferir))|, por favor$"
    ),
    menu=r"\b(?:marque|marca|pulse|pulsa|presione|presiona|oprima)\b|(?:^|, |\bo )diga\b",
    yes_or_no=r"(?:^|, )(?:desea|quiere|quieres|le gustaria|acepta|autoriza|es correcto|esta de acuerdo)\b",
    states=(
        r"\b(?:es|son|fue|esta|estan|he|ha|han|hemos|hay|tengo|tiene|tenemos|puede|puedo|no|gracias|coincide"
        r"|olvido|\w{3,}(?:ad[oa]|ido|amos|emos))\b"
    ),
    denies=r"\b(?:nunca|jamas)\b|\bno (?:le |te )?(?:necesit|ped|compart|diga|hace falta|es necesario)",
    personal=(
        r"\b(?:sus?|tus?|introduzca|ingrese|teclee|deletree|acepta|autoriza|de acuerdo|grab\w+|es correcto)\b"
    ),
    offers=(
        r"\b(?:que|como)(?: mas)?(?: \w+)? (?:puedo|podemos)\b|\balgo mas\b"
        r"|\bque (?:desea|necesita|prefiere|se le ofrece|(?:le|te|lo|la) ayud(?:o|amos))\b"
        r"|\bmotivo de (?:su|tu) llamada|\b(?:su|tu) (?:consulta|pregunta|problema)\b"
    ),
    again=(
        r"\bno (?:l[eoa] |te )?(?:he )?(?:entend|escuch|oi|comprend)|\b(?:repetirlo|repitalo|repetir$)"
        r"|\b(?:intent|dig)\w+ (?:de nuevo|otra vez)|\b(?:sigue|sigues|esta) (?:usted )?ahi\b"
        r"|\bme (?:oye|escucha)"
    ),
    refuses=(
        r"\bno (?:\w+ ){0,2}(?:coinciden?|valid[oa]|correct[oa]|verifica\w+|disponible|ayudar\w*)\b"
        r"|\b(?:incorrect|invalid|errone)[oa]|\bacceso denegado|\bno (?:\w+ ){0,2}(?:identificar|atender)l"
        r"|\bcuenta (?:\w+ ){1,2}bloqueada|\b(?:verificacion|autenticacion) (?:ha )?fall"
    ),
    rebuffs=(
        r"\b(?:lo (?:siento|sentimos)|lament\w+|me temo|desafortunadamente|por desgracia|disculp\w+|imposible"
        r"|no (?:\w+ ){0,2}(?:pued\w+|pod\w+|pud\w+|posible|logr\w+|consig\w+|enc[ou]e?ntr\w+|localiz\w+"
        r"|consta\w*|figura\w*|aparece\w*|existe)|solo (?:puedo|podemos)|adios|verificar\w*"
        r"|(?:denegad|rechazad|suspendid|bloquead|restringid|fallid)[oa]s?|acuda|dirijase|pongase en contacto"
        r"|(?:paso|transfiero|comunico) con (?:un|una|nuestro))\b|(?:^|favor,? )(?:visite|llame|contacte)\b"
    ),
    setbacks=r"\b(?:lament\w+ (?:lo de|oir|las molestias)|(?:rechazad|bloquead)[oa]s?)\b",
    diverts=(
        r"\b(?:agente|operadora?|companer[oa]|persona|alguien|de alta|registrar\w+|abrir una cuenta"
        r"|(?:paciente|cliente) nuev[oa]|codigo (?:por|de (?:verificacion|seguridad|un solo uso)))\b"
    ),
    doubts=(
        r"\b(?:no|nunca|nada|nadie|ningun\w*|ni|pero|sin|aunque|todavia|aun|solo|hasta que"
        r"|(?:algo|que) mas|otr[oa]s?|distint\w+|difer\w+|difier\w+|intent\w+|problemas?"
        r"|verificacion|identi\w+|seguridad|proteccion|fraude|registros|general\w*)\b"
    ),
    welcomes=(
        r"\b(?:(?:^|identidad (?:ha sido |esta |queda )?|(?:estas?|qued[ao]|ha sido)(?: usted)? )"
        r"(?:verificad|confirmad|identificad|autenticad)[oa]"
        r"|(?:he|hemos) (?:podido )?(?:verific|confirm|valid)a(?:do|r) (?:[st]u identidad|[st]us datos)"
        r"|(?:datos|todo|eso) (?:coinciden?|(?:es|son|esta) correctos?)(?: con nuestros registros)?"
        r"|verificacion (?:completada|correcta|exitosa))\b"
    ),
    niceties=(
        r"\b(?:(?:muchas |muchisimas )?gracias(?: por (?:esperar|la espera|su paciencia|confirmar\w*"
        r"|la informacion|verificar\w*(?: su identidad| sus datos)?))?"
        r"|(?:disculpe|perdone) (?:por )?la (?:espera|demora)"
        r"|(?:ya )?(?:he encontrado|he localizado|encontre|tengo) (?:su|tu)"
        r" (?:cuenta|ficha|expediente|reserva)"
        r"|no hay problema|perfecto|estupendo|excelente|genial|muy bien|de acuerdo|vale|listo|entendido"
        r"|hola|digame|bienvenid[oa](?: de nuevo)?|senora?|dona?|y|ahora)\b"
    ),
    holds_on=r"\b(?:momento|espere|espera|le paso|le transfiero|comprobando|dejeme)\b",
    unless=r"\b(?:no|nunca|cuando|hasta|si|antes|despues|sin|una vez|en cuanto|mientras|necesit\w+|debe)\b",
    only_if=r"^(?:solo|cuando|si|una vez|en cuanto|despues|no$)\b",
    others=(
        r"(?:(?<=nombre del )|(?<=nombre de la )|(?<=nombre de su )|(?<=nacimiento de su ))"
        r"(?!titular|cuenta|tarjeta|cliente|paciente)\w+|\bnuev[oa](?= (?:pin|clave|contrasena|direccion))"
    ),
    topics=(
        ("birthplace", r"(?:donde|ciudad) naci\w+|(?:lugar|ciudad) de nacimiento"),
        ("birth", r"(?:fecha (?:de )?)?nacimiento|nacio|naciste|cumpleanos"),
        ("expiry", r"(?:fecha de )?(?:caducidad|vencimiento)"),
        ("cvv", r"cv[vc]|codigo de seguridad"),
        ("otp", r"codigo (?:de verificacion|que (?:\w+ ){1,2}envia\w+)"),
        ("identity", r"dni|d n i|nie|cedula|curp|documento(?: de identidad)?|seguro social"),
        ("pin", r"pin|nip|clave|numero secreto"),
        ("password", r"contrasena"),
        ("postcode", r"codigo postal"),
        ("email", r"(?:direccion de )?correo(?: electronico)?|e ?mail"),
        ("address", r"direccion|domicilio|donde vive"),
        ("phone", r"telefono|movil|celular"),
        ("name", r"nombre(?: y apellidos?)?|se llama|te llamas|quien (?:hablo|tengo el gusto)"),
        ("surname", r"apellidos?"),
        ("card", r"tarjetas?"),
        ("account", r"cuenta|cliente"),
        ("member", r"socio|poliza|afiliado"),
        ("order", r"pedido|orden|compra"),
        ("booking", r"reserva|localizador|referencia"),
    ),
    synonyms=(
        ("numero", r"numeros?|digitos?|cifras?|codigo"),
        ("ultimo", r"ultim[oa]s?|final(?:es)?"),
        ("acepta", r"acepta|autoriza|consiente|de acuerdo"),
        ("ayuda", r"ayudar\w*|servir\w*"),
    ),
    endings=r"(?<=\w{3})(?:[aeo]s?|s)$",
)

SPANISH = Language("es", "Spanish", Vocabulary.read("spanish"), _fold, _split, _NUMERALS, _WORDING, _AT_DOOR)
