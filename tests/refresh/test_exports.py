from pathlib import Path
from zipfile import ZipFile

import pytest

from lockgen.scan.binary.export_index import ExportIndex
from tests.support.elves import ALWAYS, torch_files

LINUX = "cp311-cp311-manylinux_2_28_x86_64"


@pytest.fixture(autouse=True)
def torch(index):
    index.add("torch", "2.5.1", tag=LINUX, files=torch_files("2.5.1", ALWAYS))


@pytest.mark.parametrize("members", [None, {}, {"index.json": "[]"}, {"index.json": '{"releases":[],"blocks":["a"]}'}])
def test_a_file_that_is_no_index_is_left_alone(lockgen, members):
    path = Path("notes")
    path.write_text("mine")
    if members is not None:
        with ZipFile(path, "w") as archive:
            for name, text in members.items():
                archive.writestr(name, text)
    before = path.read_bytes()
    assert "not an index of torch's symbols" in lockgen("catalogue", "exports", "--output", path, status=2).text
    assert path.read_bytes() == before


def test_an_output_that_cannot_be_written_is_refused_before_any_download(lockgen, index):
    Path("file").touch()
    assert "cannot write" in lockgen("catalogue", "exports", "--output", "file/symbols", status=2).text
    assert not [path for _, path, _ in index.requests if path.endswith(".whl")]


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_bad_wheel_is_named_and_earlier_releases_are_kept(lockgen, index, is_zip):
    if is_zip:
        index.add("torch", "2.6.0", tag=LINUX)
    else:
        index.add_file("torch", f"torch-2.6.0-{LINUX}.whl", b"not a wheel")
    assert f"torch-2.6.0-{LINUX}.whl" in lockgen("catalogue", "exports", "--output", "symbols", status=3).text
    assert list(map(str, ExportIndex(Path("symbols")).releases)) == ["2.5.1"]
