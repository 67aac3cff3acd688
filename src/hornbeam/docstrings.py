"""Read numpydoc, and complete a class's from its bases', so that each entry is written once."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Iterable
from functools import cache
from typing import Any

Entries = dict[str, tuple[str, str]]
"""The type and the description of each name in a section."""


def sections(docstring: str | None) -> dict[str, str]:
    """By heading. The text before the first heading is under ""."""
    text, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring or ""), flags=re.M)
    return {"": text.strip()} | dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))


def entries(section: str) -> Entries:
    found = re.findall(r"^(\S.*?)(?: : (.*))?\n((?:(?: {4}.*)?(?:\n|$))*)", section + "\n", re.M)
    return {name: (kind, textwrap.dedent(text).strip()) for name, kind, text in found}


def _written(parts: dict[str, str]) -> str:
    headed = (f"{name}\n{'-' * len(name)}\n{text}" for name, text in parts.items() if name and text)
    return "\n\n".join([parts[""], *headed])


def _section(known: Entries, names: Iterable[str]) -> str:
    listed = ((name, *known[name]) for name in names if name in known)
    return "\n".join(
        f"{name}{' : ' * bool(kind)}{kind}\n{textwrap.indent(text, '    ')}"
        for name, kind, text in listed
    )


@cache
def declared(cls: type, heading: str) -> Entries:
    """The entries that the class's docstring has in the source."""
    return entries(sections(vars(cls).get("_declared_doc", cls.__doc__)).get(heading, ""))


def complete_class(cls: Any) -> None:
    """List all of its parameters, with their defaults, and all the attributes that it has.

    A parameter that neither it nor a base describes is looked up in the classes `_documented_like`.
    """
    parameters: Entries = {}
    attributes: Entries = {}
    for base in cls.__mro__:
        attributes = attributes | declared(base, "Attributes") | attributes
        for name, member in vars(base).items():
            if isinstance(member, property) and name[0] != "_" and hasattr(cls, name):
                attributes.setdefault(name, ("", inspect.cleandoc(member.__doc__ or "")))
    for base in *cls.__mro__, *getattr(cls, "_documented_like", ()):
        parameters = parameters | declared(base, "Parameters") | parameters
    defaults = {name: item.default for name, item in inspect.signature(cls).parameters.items()}
    parameters = {
        name: (f"{kind}, default={defaults[name]!r}", text)
        for name, (kind, text) in parameters.items()
        if name in defaults
    }
    _order_signature(cls.__init__, list(parameters))
    cls._declared_doc, parts = cls.__doc__, sections(cls.__doc__)
    listed = {
        "Parameters": _section(parameters, parameters),
        "Attributes": _section(attributes, attributes),
    }
    cls.__doc__ = _written({"": parts[""]} | listed | parts | listed)


def _order_signature(function: Any, names: list[str]) -> None:
    """List keyword arguments as the docstring does. A dataclass puts those of its bases first."""
    signature, places = inspect.signature(function), {name: at for at, name in enumerate(names)}
    ordered = sorted(
        signature.parameters.values(),
        key=lambda item: 1 + places.get(item.name, 0) if item.kind == item.KEYWORD_ONLY else 0,
    )
    function.__signature__ = signature.replace(parameters=ordered)


def complete_methods(cls: type, arguments: Entries) -> None:
    """List the parameters of each public method that the class defines.

    Those that its docstring does not describe are looked up in `arguments`.
    """
    for name, member in vars(cls).items():
        if name[0] != "_" and inspect.isfunction(member):
            function, parts = inspect.unwrap(member), sections(member.__doc__)
            code, known = function.__code__, arguments | entries(parts.get("Parameters", ""))
            names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
            listed = {"Parameters": _section(known, names)}
            function.__doc__ = member.__doc__ = _written({"": parts[""]} | listed | parts | listed)
