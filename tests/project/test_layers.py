"""Each folder of src/ includes only what the table in docs/architecture.md allows it."""

import collections
import re

from harness import ROOT

SOURCE = ROOT / "src"


def allowed_layers():
    """A layer may include itself, those of its row, and whatever they may."""
    table = (ROOT / "docs" / "architecture.md").read_text()
    allowed = {}
    for layer, below in re.findall(r"^\| `(\w+)/` \|[^|]*\|([^|]*)\|$", table, re.MULTILINE):
        allowed[layer] = {layer}.union(*(allowed[name] for name in re.findall(r"\w+", below)))
    return allowed


def test_the_table_names_every_folder():
    assert set(allowed_layers()) == {path.name for path in SOURCE.iterdir() if path.is_dir()}


def test_no_file_includes_a_layer_that_is_not_below_its_own():
    allowed = allowed_layers()
    includes = [
        (path, included)
        for path in [*SOURCE.glob("*/**/*.h"), *SOURCE.glob("*/**/*.cpp")]
        for included in re.findall(r'^#include "([^/"]+)', path.read_text(), re.MULTILINE)
    ]
    assert includes
    assert [
        (str(path), included)
        for path, included in includes
        if included not in allowed[path.relative_to(SOURCE).parts[0]]
    ] == []


def test_no_two_files_define_a_type_of_the_same_name():
    """The linker would silently take one's inline functions for the other's."""
    names = collections.Counter()
    for path in [*SOURCE.glob("*/**/*.h"), *SOURCE.glob("*/**/*.cpp")]:
        shared = re.sub(r"(?ms)^namespace \{$.*?^\}  // namespace$", "", path.read_text())
        names.update(
            re.findall(r"(?m)^(?:struct|class|enum class) (\w+)(?: final)? (?:: |\{)", shared)
        )
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []
