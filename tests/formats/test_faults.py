import os

import pytest

from tests.support.cli import LOCKGEN
from tests.support.faults import killed_at, with_mounts


@pytest.mark.parametrize("step", [0, 2, 4])
def test_a_killed_add_leaves_whole_files_and_the_check_knows(mixed, step):
    mixed.solve("alpha")
    old = mixed.files()
    assert killed_at(step, mixed.folder, "add", "toy", "beta")
    left = mixed.files()
    mixed.check(status=1 if step else 0)
    mixed.call("add", "toy", "beta")
    mixed.check()
    new = mixed.files()
    assert new.keys() == old.keys()
    assert sum(left[name] == new[name] for name in new) == step
    assert all(left[name] in (old[name], new[name]) for name in new)


def test_a_full_disk_leaves_the_old_files(mixed, tmp_path):
    mixed.solve("alpha")
    script = """
        folder=$1; shift
        cp -r "$folder" before
        mount -t tmpfs -o size=256k none "$folder"
        cp before/* "$folder"
        cat /dev/zero > "$folder/filler"; truncate -s -8k "$folder/filler"
        "$@"; echo "status $?"
        rm "$folder/filler"; diff -r before "$folder" && echo same
    """
    done = with_mounts(script, mixed.folder, *LOCKGEN, "add", "toy", "beta")
    assert done.stdout.split("\n")[-3:] == ["status 3", "same", ""], done.stdout + done.stderr
    assert os.strerror(28) in done.stderr


@pytest.mark.parametrize("fault", [429, 503, "cut", "stall"])
def test_a_passing_fault_of_the_index_is_retried(mixed, monkeypatch, fault):
    monkeypatch.setenv("LOCKGEN_TIMEOUT", "1")
    mixed.index.fail("/simple/alpha", fault, times=1)
    assert mixed.solve("alpha").versions["alpha"] == "2.0"
