"""From the bytes of a YAML or JSON document to plain values that remember their lines."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from orchestrator.errors import InputError, Problem
from orchestrator.plan.document.values import MAX_DEPTH, MAX_INTEGER, Budget, as_number
from orchestrator.problems import Problems, child, refusal, shown

MAX_FILE_BYTES = 256 * 1024
_QUICK_BYTES = 2 * 1024

_STANDARD_TAG = "tag:yaml.org,2002:"
_KINDS = {"map", "seq", "str", "int", "float", "bool", "null", "timestamp", "merge", "value"}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)
_LAST_STEP = re.compile(r"[.\[]?[^.\[]*$")


@dataclass
class Document:
    value: object
    places: dict[str, tuple[str | None, int | None]] = field(default_factory=dict)
    """The file and line of each field path."""

    def locate(self, error: InputError) -> InputError:
        """The same problems, each at the line of its field, or of the nearest field around it."""
        return InputError(*(p if p.file or p.line else self._placed(p) for p in error.problems))

    def _placed(self, problem: Problem) -> Problem:
        path = problem.field
        while path and path not in self.places:
            path = _LAST_STEP.sub("", path, count=1)
        file, line = self.places.get(path, (None, None))
        return replace(problem, file=file, line=line)


def read_document(
    data: bytes, *, file: str | None = None, at: str = "", max_bytes: int = MAX_FILE_BYTES
) -> Document:
    """Reads nothing but `data`. `at` is the field of a matrix that the document stands in for."""
    document = Document(None, {at: (file, None)})
    try:
        if len(data) > max_bytes:
            raise refusal(at, f"the file is larger than {max_bytes // 1024} KiB", "split the matrix")
        document.value = _Converter(document, file).run(_compose(data, file, at), at)
    except InputError as error:
        raise document.locate(error) from None
    return document


def _refuse_too_much(data: bytes) -> None:
    """The YAML 1.2 reader takes seconds over a large document, so libyaml first counts its values."""
    from yaml import CollectionEndEvent, CollectionStartEvent, CSafeLoader, NodeEvent, YAMLError, parse

    budget, depth = Budget(), 0
    with suppress(YAMLError):  # The reader will say what is wrong.
        for event in parse(data, CSafeLoader):
            if isinstance(event, NodeEvent):
                budget.spend("", depth, None)
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)


def _compose(data: bytes, file: str | None, at: str) -> Node:
    if len(data) > _QUICK_BYTES:
        _refuse_too_much(data)
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH + 1
    yaml.composer.warn_double_anchors = False
    try:
        node: Node | None = yaml.compose(data)
    except ReaderError as error:
        cause = f"the file is not plain UTF-8 text ({error.reason}, at position {error.position})"
        raise refusal(at, cause, "save it as UTF-8, without control characters") from None
    except MarkedYAMLError as error:
        raise InputError(_syntax_problem(error, data, file, at)) from None
    except (ValueError, OverflowError, AssertionError):  # How the scanner meets \U99999999 and %YAML 1.9.
        fix = "correct or remove it; within single quotes a backslash is plain text"
        raise refusal(at, "an escape or a directive is not valid YAML 1.2", fix) from None
    if node is None:
        raise refusal(at, "the file is empty", "fill it in; `talkover init` writes a matrix to start from")
    return node


def _syntax_problem(error: MarkedYAMLError, data: bytes, file: str | None, at: str) -> Problem:
    # The library's own message quotes the line, which may hold a credential.
    line = error.problem_mark.line + 1 if error.problem_mark else None
    if isinstance(error, MaxDepthExceededError):
        cause, fix = f"values are nested more than {MAX_DEPTH} deep", "flatten them"
    elif "'\\t'" in str(error.problem):
        cause, fix = "the line has a tab", "use spaces"
    elif "another document" in str(error.problem):
        cause, fix = "a second document starts here", "keep one in a file, and remove the '---' line"
    else:
        began = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
        context = f" ({error.context}{began})" if error.context else ""
        cause = f"this is not valid YAML or JSON: {error.problem}{context}"
        fix = "check indentation, commas and brackets, and quote text that holds ': ', '#', '*' or braces"
        if (found := data.find("\N{NO-BREAK SPACE}".encode())) >= 0:
            number = len(data[: found + 1].splitlines())
            fix = f"replace the no-break space on line {number} with a plain one, or {fix}"
    return Problem(at, cause, fix, file, line)


class _Converter:
    """Stands in for the library's constructor, which would turn 1.10 into 1.1 and 007 into 7."""

    def __init__(self, document: Document, file: str | None) -> None:
        self._places, self._file = document.places, file
        self._budget, self._problems = Budget(), Problems()

    def run(self, node: Node, at: str) -> object:
        value = self._value(node, at, 0)
        self._problems.raise_any()
        return value

    def _value(self, node: Node, path: str, depth: int) -> object:
        self._budget.spend(path, depth, node.value)
        kind = str(node.tag).removeprefix(_STANDARD_TAG)
        if kind not in _KINDS:
            self._problems.add(
                path, f"the tag {shown(kind)} is not supported", "remove it, or quote the value"
            )
        if isinstance(node, MappingNode):
            return self._mapping(node, path, depth)
        if not isinstance(node, SequenceNode):
            return _scalar(kind, node.value)
        items = []
        for index, item in enumerate(node.value):
            items.append(self._value(item, self._mark(child(path, index), item), depth + 1))
        return items

    def _mapping(self, node: MappingNode, path: str, depth: int) -> dict[str, object]:
        merged: dict[str, object] = {}
        # Merged keys come first, so that the mapping's own replace them and their lines.
        for key, value in node.value:
            if key.tag == _STANDARD_TAG + "merge":
                for source in reversed(value.value) if isinstance(value, SequenceNode) else [value]:
                    if isinstance(keys := self._value(source, path, depth + 1), dict):
                        merged |= keys
                    else:
                        self._refuse(key, path, "'<<' merges mappings only", "give it an alias of a mapping")
        lines: dict[str, int] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                self._refuse(key, path, "a key is a list or a mapping", "quote text that starts with a brace")
            elif key.tag != _STANDARD_TAG + "merge":
                self._budget.spend(path, depth, key.value)
                name = _joined(key.value)
                inner = self._mark(child(path, name), key)
                if name in lines:
                    self._refuse(key, inner, f"this key is also on line {lines[name]}", "keep one of them")
                lines[name] = key.start_mark.line + 1
                merged[name] = self._value(value, inner, depth + 1)
        return merged

    def _mark(self, path: str, node: Node) -> str:
        self._places[path] = (self._file, node.start_mark.line + 1)
        return path

    def _refuse(self, node: Node, path: str, cause: str, fix: str) -> None:
        self._problems.extend([Problem(path, cause, fix, self._file, node.start_mark.line + 1)])


def _scalar(kind: str, text: str) -> object:
    if kind == "null":
        return None
    if kind == "bool" and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if kind == "float" and _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    # A number that would print differently stays text. A field that needs the number reads it from that.
    number = as_number(text) if kind in ("int", "float") else None
    if number is not None and str(number) == text and abs(number) <= MAX_INTEGER:
        return number
    return _joined(text)


def _joined(text: str) -> str:
    """JSON escapes an emoji as two surrogates, which the library leaves apart."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
