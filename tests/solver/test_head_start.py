"""uv is started early for a long request. Its guess may be wrong, or fail, and the result is the same."""

from tests.support.builds import add_build_tools
from tests.support.repositories import write_files
from tests.support.universe import TARGET

NAMES = [f"p{number}" for number in range(6)]


def test_a_wrong_guess_changes_nothing_and_is_made_once(world, index, lockgen):
    for name in NAMES:
        index.add(name, "1.0", ["kernels"])
    request = ("solve", *NAMES, "server==1.0", *TARGET, "--json", "-v")
    first, second = lockgen(*request), lockgen(*request)
    assert "--only-binary=:all:" in first.stderr and "--only-binary=:all:" not in second.stderr
    assert first.json == second.json and first.json["packages"]["kernels"]["filename"].endswith(".whl")


def test_the_default_index_does_not_hear_of_a_private_name(world, index, server, lockgen):
    for name in NAMES:
        index.add(name, "1.0", ["private"])
    server.add("private", "1.0")
    result = lockgen("solve", *NAMES, "private", "--index", f"corp={server.url}", *TARGET, "--json")
    assert result.versions["private"] == "1.0"
    assert not [path for _, path, _ in index.requests if "private" in path]


def test_nor_of_one_that_comes_from_a_folder(world, index, lockgen, tmp_path):
    for name in NAMES:
        index.add(name, "1.0", ["private"])
    write_files(tmp_path / "own", {"pyproject.toml": '[project]\nname = "private"\nversion = "1.0"\n'})
    add_build_tools(index)
    assert lockgen("solve", *NAMES, "./own", *TARGET, "--json").versions["private"] == "1.0"
    assert not [path for _, path, _ in index.requests if "private" in path]
