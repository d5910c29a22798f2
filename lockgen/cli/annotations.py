"""Findings as GitHub Actions annotations."""

import os

import click

from lockgen.cli.text import printable
from lockgen.model.finding import Finding


def annotation(finding: Finding) -> str:
    """One workflow command. Escaping keeps a plan's text from starting another."""
    root = os.environ.get("GITHUB_WORKSPACE") or os.getcwd()
    properties = {
        "file": finding.file and os.path.relpath(finding.file, root),
        "line": finding.line,
        "title": f"lockgen: {finding.code}",
    }
    listed = ",".join(
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
        if value
    )
    text = "\n".join([finding.message, *finding.detail, *([f"fix: {finding.fix}"] if finding.fix else [])])
    return f"::{'notice' if finding.severity == 'note' else finding.severity} {listed}::{_escaped(text)}"


def show_annotations(findings: tuple[Finding, ...]) -> None:
    for finding in findings:
        click.echo(annotation(finding))


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")
