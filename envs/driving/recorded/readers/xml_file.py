"""Reading a user's XML."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

from simgym.files import decode, read_bytes

from ..recording import MAX_BYTES, UnusableError


def read_xml(path: Path, tag: str, what: str) -> Element:
    """Return the root, which is a `tag` if the file is `what`. Tags lose their namespaces."""
    text = decode(read_bytes(path, MAX_BYTES))
    if "<!ENTITY" in text:
        raise UnusableError("it declares XML entities, which could expand without bound")
    try:
        root = fromstring(text.strip())
    except ParseError as error:
        raise UnusableError(f"the XML is cut short or damaged ({error}). Copy it again") from None
    if "xmlns" in text:
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
    if root.tag != tag:
        raise UnusableError(f"this is XML of <{root.tag:.40}>, and not {what}")
    return root


def number(element: Element, name: str, default: float | None = None) -> float:
    """Return an attribute's value. It must be there, unless it has a `default`."""
    if not (text := element.get(name, "").strip()):
        if default is None:
            raise UnusableError(f"a <{element.tag}> has no {name!r}")
        return default
    if not abs(value := float(text)) < 1e9:
        raise UnusableError(f"a <{element.tag}> has a value that is not finite or too large")
    return value
