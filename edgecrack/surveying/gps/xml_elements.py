"""Reads the XML of GPX and KML, which loggers often assemble from strings and leave unfinished."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

from edgecrack.io.text_files import MAX_DEPTH, nesting_error
from edgecrack_runtime.errors import EdgecrackError

_CHUNK = 1 << 20
_PROLOG = re.compile(r"<\?xml[^<>]*>|<!DOCTYPE[^<>\[]*>")
_CONTROL_CHARACTERS = dict.fromkeys(set(range(32)) - set(b"\t\r\n"))


class Element(NamedTuple):
    path: tuple[str, ...]
    """The names of its ancestors and then its own, without their prefixes."""
    attributes: dict[str, str]
    text: str


def read_elements(file: Path, content: bytes, kind: str) -> Iterator[Element]:
    """Yields each element as it ends, so children come before their parent.

    What cannot change a time or a position is forgiven: undeclared prefixes, a bare & or a wrong
    encoding in a name, blanks before the declaration, documents in a row, and a missing end.
    No entity is expanded, since none can be declared inside the root that is put around it all.
    """
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8", "ignore")
    text = "<file>" + _PROLOG.sub("", text.translate(_CONTROL_CHARACTERS)).replace("&", "&amp;")
    opened: list[tuple[tuple[str, ...], dict[str, str]]] = [((), {})]
    characters: list[str] = []
    ended: list[Element] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(opened) > MAX_DEPTH:
            raise nesting_error(file)
        opened.append(((*opened[-1][0], tag.rpartition(":")[2]), attributes))
        characters.clear()

    def end(_: str) -> None:
        ended.append(Element(*opened.pop(), "".join(characters).strip()))
        characters.clear()

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = characters.append
    for at in range(0, len(text), _CHUNK):
        try:
            parser.Parse(text[at : at + _CHUNK], False)
        except expat.ExpatError as error:
            raise EdgecrackError(
                f"{file}, line {error.lineno}, is not valid {kind}: "
                f"{expat.ErrorString(error.code)}."
            ) from error
        yield from ended
        ended.clear()
