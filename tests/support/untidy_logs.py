"""The ways in which a message reaches us, each as a function of its clean text."""

import html
import json
import re
import textwrap


def wrapped(text, width):
    return "\n".join(
        textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False)
        for line in text.splitlines()
    )


def chopped(text, width):
    """As a terminal wraps: at any character."""
    return "\n".join(
        line[at : at + width]
        for line in text.splitlines()
        for at in range(0, len(line) or 1, width)
    )


def prefixed(text, prefix):
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())


def coloured(text):
    return re.sub(r"\b\d[\d.]*[BKMGT]?\b|Attempting", lambda m: f"\x1b[1;31m{m[0]}\x1b[0m", text)


def notebook(text):
    output = {"output_type": "stream", "text": coloured(wrapped(text, 45)).splitlines(True)}
    return json.dumps({"cells": [{"outputs": [output]}]}, indent=1)


def json_lines(text):
    lines = wrapped(text, 50).splitlines(True)
    time = "2025-03-04T10:11:12.345Z"
    return "".join(json.dumps({"log": x, "stream": "stderr", "time": time}) + "\n" for x in lines)


GLOG = "E0304 10:11:12.345678  140408571 pjrt_executable.cc:2985] "
UNTIDY = {
    "a word a line": lambda text: wrapped(text, 1),
    "crlf": lambda text: wrapped(text, 40).replace("\n", "\r\n"),
    "chopped at 80": lambda text: chopped(text, 80),
    "chopped at 23": lambda text: chopped(text, 23),
    "chopped and stamped": lambda text: prefixed(chopped(text, 37), "[10:11:12] "),
    "timestamps": lambda text: prefixed(wrapped(text, 30), "2025-03-04 10:11:12,345 ERROR "),
    "glog": lambda text: prefixed(wrapped(text, 44), GLOG),
    "rank": lambda text: prefixed(wrapped(text, 25), "(Worker pid=4242) [rank3]: "),
    "quoted": lambda text: prefixed(wrapped(text, 35), "> > "),
    "framed": lambda text: "".join(f"│ {x:60} │\n" for x in wrapped(text, 56).splitlines()),
    "bold": lambda text: re.sub(r"\d+\.\d+[KMGT]\b", r"**\g<0>**", text),
    "coloured": coloured,
    "json": lambda text: json.dumps({"message": coloured(wrapped(text, 33))}),
    "json twice": lambda text: json.dumps(json.dumps({"message": wrapped(text, 33)})),
    "json lines": json_lines,
    "python repr": lambda text: repr(coloured(wrapped(text, 41))),
    "notebook": notebook,
    "html": lambda text: html.escape(wrapped(text, 47)).replace("\n", "<br>"),
    "utf-16": lambda text: text.encode("utf-16"),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
}
