"""The TOML in the manual is read as the manual says."""

import re
from pathlib import Path

import pytest

from lockgen.formats.spec_file import parse_spec
from lockgen.runtime.settings import load_settings, user_folder
from tests.support.repositories import write_files

DOCS = Path(__file__).parents[2] / "docs"


def examples(page):
    return re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "python"),
    [("formats.md", "3.11"), ("environments.md", "3.11"), ("clusters.md", "3.10"), ("targets.md", "3.12")],
)
def test_specs(session, page, python):
    assert parse_spec(examples(page)[0], Path(), session.catalogue).target.python_minor == python


def test_settings():
    write_files(user_folder(), {"config.toml": examples("commands.md")[0]})
    assert load_settings().rewrite("https://download.pytorch.org/whl/cpu") == "file:///shared/pytorch-mirror/whl/cpu"
