"""[indexes.NAME] in a spec and in its lock."""

from pathlib import Path

import pytest
from packaging.version import Version

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.formats.drift import inputs_of, staleness
from lockgen.formats.lock_format import parse_lock, render_lock
from lockgen.formats.spec_file import parse_spec, render_spec
from lockgen.model.build import Artifact, Build
from lockgen.model.errors import BadInput
from lockgen.model.lock import Lock, Resolution
from lockgen.model.origin import ExtraIndex, FromIndex
from lockgen.model.stack import Stack

CATALOGUE = load_catalogue()
SPEC = """
[indexes.pyg]
url = "https://wheels.example.org/torch-2.5.1+cu124.html"
packages = ["Torch_Scatter"]

[indexes.corp]
url = "https://corp.example.org/simple"
"""


def read(text):
    return parse_spec(text, Path(), CATALOGUE)


def test_indexes_keep_their_order_through_the_spec_and_the_lock():
    spec = read(SPEC)
    pyg, corp = spec.indexes
    assert pyg == ExtraIndex("pyg", "https://wheels.example.org/torch-2.5.1+cu124.html", True, ("torch-scatter",))
    assert read(render_spec(spec)).indexes == (pyg, corp)
    origins = {"a": FromIndex(pyg.index, "torch-2.5.0+cu124"), "b": FromIndex(corp.index)}
    stack = Stack(
        Build(name, Version("1"), Artifact(origin, f"{name}-1-py3-none-any.whl", "0" * 64))
        for name, origin in origins.items()
    )
    text = render_lock(Lock(inputs_of(spec), {"default": Resolution(spec.target, stack)}))
    lock = parse_lock(text)
    assert "format = 2" in text
    assert {name: build.origin for name, build in lock.pick().stack.items()} == origins
    assert staleness(spec, lock) == []
    swapped = "\n\n".join(reversed(SPEC.split("\n\n")))
    for changed in (SPEC.replace("corp.example", "other.example"), SPEC.replace("Torch_Scatter", "x"), swapped, ""):
        assert len(staleness(read(changed), lock)) == 1


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('url = "https://me:hunter2@corp.example.org/simple"', "UV_INDEX_MY_CORP_PASSWORD"),
        ('url = "https://corp.example.org/simple?token=hunter2"', "holds a login or a token"),
        ('url = "corp.example.org/simple"', "lacks https://"),
        ('url = "ftp://corp.example.org/simple"', "not an http, https or file URL"),
        ('url = "~/wheels"', "depends on who reads it"),
        ("flat = true", "the key url is missing"),
        ('url = "w"\nexplicit = true', "packages = "),
        ('url = "w"\npackages = []', "is empty"),
        ('url = "w"\npackages = ["a==1"]', "package name"),
        ('url = "w"\npackages = ["a"]\n[indexes.b]\nurl = "v"\npackages = ["A"]', "a is bound to my-corp too"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(table, said):
    with pytest.raises(BadInput) as caught:
        read(f"[indexes.my-corp]\n{table}\n")
    finding = caught.value.findings[0]
    assert said in f"{finding.message} {finding.fix}"
    assert "hunter2" not in repr(finding)
    assert finding.line
