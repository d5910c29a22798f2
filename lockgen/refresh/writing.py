"""Rows as the text of a catalogue file."""

from collections.abc import Mapping
from typing import Any

Rows = dict[str, list[dict[str, Any]]]


def render_rows(rows: Rows) -> str:
    import tomlkit

    document = {kind: [_table(row) for row in tables] for kind, tables in rows.items() if tables}
    return tomlkit.dumps(document)


def _table(row: Mapping[str, Any]) -> dict[str, Any]:
    """Unknown is absent, and a wheel's file takes one line."""
    import tomlkit

    table = {key: value for key, value in row.items() if value is not None}
    if "files" in table:
        files = []
        for file in table["files"]:
            files.append(tomlkit.inline_table())
            files[-1].update({key: value for key, value in file.items() if value is not None})
        table["files"] = tomlkit.array()
        table["files"].extend(files)
        table["files"].multiline(True)
    return table
