"""uv is started early for a long request. Its guess may be wrong, or fail, and the result is the same."""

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
