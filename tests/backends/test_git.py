import shutil

import pytest

from lockgen.backends.git import checkout, checkout_artifact
from lockgen.model.errors import BadInput, Unreachable
from lockgen.session import Session
from tests.support.repositories import commit, git


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "tool.git"
    first = commit(folder, {"py/file": "first"})
    git(folder, "tag", "-am", "Release", "v1")
    return folder, first, commit(folder, {"py/file": "second"})


def test_every_kind_of_reference_is_locked_to_a_commit(session, repository):
    folder, first, second = repository
    for reference, expected in {
        "": second,
        "@main": second,
        "@v1": first,
        f"@{first}": first,
        f"@{first[:8]}": first,
    }.items():
        found = checkout(session, f"git+{folder.as_uri()}{reference}#subdirectory=py")
        assert (found.url, found.commit, found.subdirectory) == (folder.as_uri(), expected, "py")
        assert (found.folder / "file").read_text() == ("first" if expected == first else "second")


def test_a_locked_commit_needs_the_repository_only_once(session, repository):
    folder, *_ = repository
    artifact = checkout(session, f"git+{folder.as_uri()}@v1").artifact
    shutil.rmtree(folder)
    assert (checkout_artifact(Session.open(), artifact) / "py/file").read_text() == "first"


def test_registries_only_contacts_a_mirror_and_nothing_else(index, server, repository, tmp_path):
    url = f"git+{server.root.replace('://', '://me:hunter2@')}/tool.git"
    with pytest.raises(Unreachable, match="registries only"):
        checkout(Session.open(), url)
    found = checkout(Session.open(mirrors=[f"{server.root}={tmp_path}"]), url)
    assert (found.url, found.commit) == (f"{server.root}/tool.git", repository[2])
    assert server.requests == []


def test_a_failure_shows_no_credential(server, monkeypatch):
    monkeypatch.setenv("LOCKGEN_REGISTRIES_ONLY", "0")
    with pytest.raises(Unreachable, match="cannot fetch") as caught:
        checkout(Session.open(), f"git+{server.root.replace('://', '://me:hunter2@')}/absent.git")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "tail", ["@absent", "@abcdef12", "@--upload-pack=x", "#subdirectory=../..", "#subdirectory=no"]
)
def test_bad_references_and_folders(session, repository, tail):
    with pytest.raises(BadInput):
        checkout(session, f"git+{repository[0].as_uri()}{tail}")


def test_submodules_come_too(session, repository, tmp_path):
    outer = tmp_path / "outer"
    commit(outer, {"README": ""})
    git(outer, "submodule", "add", "../tool.git", "vendor/tool")
    commit(outer, {})
    assert (checkout(session, f"git+{outer.as_uri()}").folder / "vendor/tool/py/file").read_text() == "second"
