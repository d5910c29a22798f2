"""The shipped files are not checked when they are read, so they are checked here."""

import ast
import re
from dataclasses import fields
from pathlib import Path

import pytest
import tomli
from packaging.utils import parse_wheel_filename

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.catalogue.rows import BuildRow, ReleasesRow
from lockgen.catalogue.store import KINDS, SHIPPED
from lockgen.tables.schema import structure

FILES = sorted(SHIPPED.rglob("*.toml"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(SHIPPED)))
def test_every_row_is_well_formed_and_says_where_it_is_from(file):
    rows = [
        structure(KINDS[kind][0], table) for kind, tables in tomli.loads(file.read_text()).items() for table in tables
    ]
    assert rows
    for row in rows:
        assert row.source and row.confidence, row
        for wheel in getattr(row, "files", ()):
            assert parse_wheel_filename(wheel.name)[0] == row.package == file.stem
        if getattr(row, "gpu_test", None):
            ast.parse(row.gpu_test)
            assert "assert" in row.gpu_test


def test_the_data_names_only_its_sources_hosts():
    hosts = {host for file in FILES for host in re.findall(r"https?://([^/\s\"]+)", file.read_text())}
    hosts -= {site.url.split("/")[2] for site in load_catalogue().sites}
    assert hosts == {"github.com", "docs.nvidia.com", "developer.nvidia.com", "onnxruntime.ai"}


def test_the_manual_names_every_kind_and_field():
    manual = (Path(__file__).parents[2] / "docs/catalogue.md").read_text()
    types = [row_type for row_type, _ in KINDS.values()] + [BuildRow, ReleasesRow]
    words = [f"[[{kind}]]" for kind in KINDS] + [field.name for row_type in types for field in fields(row_type)]
    assert [word for word in words if f"`{word}" not in manual] == []
