"""XLA's text for shapes, and the first line of an HLO module."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

_PREFIXES = {
    "bool": "pred",
    "bfloat": "bf",
    "float": "f",
    "uint": "u",
    "int": "s",
    "complex": "c",
}
_SHAPE = re.compile(r"(\w+)\[([^\]]*)\](\{[^}]*\})?")
_ALIAS = re.compile(r"\{(\d*)\}: \((\d+), \{(\d*)\}, \w+-alias\)")


def element_type(dtype_name: str) -> str:
    """`bfloat16` becomes `bf16`, and `float8_e4m3fn` `f8e4m3fn`."""
    for prefix, short in _PREFIXES.items():
        if dtype_name.startswith(prefix):
            return short + dtype_name.removeprefix(prefix).replace("_", "")
    return dtype_name


def dtype_name(element: str) -> str:
    """The inverse of `element_type`."""
    for prefix, short in _PREFIXES.items():
        if element.startswith(short):
            return prefix + re.sub(r"(?<=\d)(?=e)", "_", element.removeprefix(short), count=1)
    return element


class Shape(NamedTuple):
    element: str
    dimensions: tuple[int, ...]
    layout: str = ""

    def __str__(self) -> str:
        return f"{self.element}[{','.join(map(str, self.dimensions))}]{self.layout}"

    @property
    def is_empty(self) -> bool:
        return 0 in self.dimensions or self.element in ("token", "void")


def parse_shapes(text: str) -> Iterable[Shape]:
    for element, dimensions, layout in _SHAPE.findall(text):
        yield Shape(element, tuple(map(int, re.findall(r"\d+", dimensions))), layout)


class ModuleHeader(NamedTuple):
    name: str
    outputs: list[Shape]  # for one device
    donated: dict[int, int]  # the parameter that each output overwrites


def parse_module_header(text: str) -> ModuleHeader:
    header = text.partition("\n")[0]
    results = header.partition("entry_computation_layout=")[2].partition("->")[2]
    results = re.split(r"\}, [a-z_]+=", results, maxsplit=1)[0]
    # With very many arguments, they arrive as the members of one tuple.
    donated = {
        int(output or 0): int(member or parameter)
        for output, parameter, member in _ALIAS.findall(header)
    }
    return ModuleHeader(header.split()[1].rstrip(","), list(parse_shapes(results)), donated)
