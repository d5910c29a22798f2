"""Targets under [tool.lockgen]."""

from pathlib import Path

from tests.support.builds import add_build_tools
from tests.support.wheels import LINUX
from tests.support.world import MINOR

PROJECT = f"""\
[project]
name = "lab"
version = "1.0"
requires-python = "=={MINOR}.*"
dependencies = ["torch", "alpha", "beta"]
[tool.lockgen]
target = {{ python = "{MINOR}", gpus = ["H100"], driver = "580" }}
targets.old = {{ driver = "550" }}
targets.ci = {{ gpus = [], without = ["beta"] }}
"""


def test_a_project_shares_versions_and_a_new_target_leaves_them_alone(world):
    add_build_tools(world.index)
    world.index.add("torch", "2.11.0", tag=LINUX)
    world.index.add("torch", "2.5.1", tag="py3-none-macosx_11_0_arm64")
    Path("pyproject.toml").write_text(PROJECT)

    def torches():
        result = world.call("lock", "--no-import-check", "--json").json
        versions = {name: each["packages"]["torch"]["version"] for name, each in result["targets"].items()}
        return versions, "\n".join(finding["message"] for finding in result["findings"])

    versions, said = torches()
    assert versions == dict.fromkeys(("default", "ci", "old"), "2.6.0")
    assert "torch 2.6.0 is locked for default and ci in place of 2.11.0, to share it with old" in said
    made = world.call("create", "--no-import-test", "--json").json
    assert (made["target"], made["installed"]) == ("ci", ["alpha", "torch"])
    assert world.call("verify", "--json").json["target"] == "ci"

    text = Path("pyproject.toml").read_text()
    Path("pyproject.toml").write_text(text.replace("targets.ci", 'targets.mac = { platform = "macos" }\ntargets.ci'))
    versions, said = torches()
    assert (versions["default"], versions["mac"]) == ("2.6.0", "2.5.1") and "the targets differ: torch" in said
    world.call("lock", "--check", "--no-import-check")

    Path("pyproject.toml").write_text(Path("pyproject.toml").read_text().replace('"alpha"', '"paired"', 1))
    refusal = world.call("lock", "--no-import-check", status=1).text
    assert 'set without = ["paired"] under [tool.lockgen.targets.mac]' in refusal
