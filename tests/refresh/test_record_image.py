import io
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.version import Version

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.model.errors import BadInput
from lockgen.refresh.image import record_image
from lockgen.session import Session
from tests.support.wheels import make_wheel

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
PREFIX, ROWS = Path("image"), Path("images.toml")
NGC = "nvcr.io/nvidia/pytorch:23.11-py3"


def install(name, version, requires=(), **options):
    if not PREFIX.exists():
        venv.create(PREFIX, symlinks=True)
    wheel = zipfile.ZipFile(io.BytesIO(make_wheel(name, version, requires, **options)[1]))
    wheel.extractall(PREFIX / f"lib/python{PYTHON}/site-packages")


def test_a_recorded_image_can_be_a_base(lockgen, index, monkeypatch):
    install("torch", "2.9.0a0+abcdef1", files={"torch/version.py": "cuda = '12.9'\n"})
    install("cudf", "25.1", ["protobuf>=4,<5", "numpy>=1", "pytest==7; extra == 'test'"])
    monkeypatch.setenv("NVIDIA_PYTORCH_VERSION", "99.01")
    lockgen("catalogue", "record-image", "docker.io/team/train:7", "--prefix", PREFIX)
    image = Session.open().catalogue.images.find("team/train:7")
    torch = image.stack.torch.torch
    assert (torch.kind, torch.cuda, image.env) == ("vendor", Version("12.9"), {"NVIDIA_PYTORCH_VERSION": "99.01"})
    assert str(image.python).startswith(PYTHON) and image.assumptions == ()
    assert image.stack["cudf"].requires == ("protobuf<5,>=4",)
    index.add("trainer", "1.0", ["torch"])
    solved = lockgen("solve", "trainer", "--base", "team/train:7", "--json")
    assert solved.versions["torch"] == "2.9.0a0+abcdef1"


def test_recording_again_replaces_the_row_and_keeps_the_rest_of_the_file(session):
    ROWS.write_text('# ours\n[[gpu]]\nnames = ["House"]  # the lab\narch = 90\n')
    install("torch", "2.5.1")
    for reference in (NGC, "other:1", NGC):
        record_image(session, reference, PREFIX, ROWS)
    text = ROWS.read_text()
    assert text.startswith('# ours\n[[gpu]]\nnames = ["House"]  # the lab\n') and text.count("[[image]]") == 2
    # Nothing is left of the shipped row.
    assert list(load_catalogue([ROWS]).images.find(NGC).stack) == ["torch"]


def test_a_broken_file_or_an_image_without_torch_changes_nothing(session):
    ROWS.write_text("[[image]\n")
    install("numpy", "2.0")
    with pytest.raises(BadInput, match="has no torch"):
        record_image(session, "a:1", PREFIX, ROWS)
    install("torch", "2.5.1")
    with pytest.raises(BadInput, match="not valid TOML"):
        record_image(session, "a:1", PREFIX, ROWS)
    assert ROWS.read_text() == "[[image]\n"


def test_its_rocm_and_its_constraint_file_are_recorded(session, monkeypatch, tmp_path):
    install("torch", "2.9.0a0+git1c57644", files={"torch/version.py": "cuda = None\nhip = '7.0.51831'\n"})
    (tmp_path / "pins.txt").write_text("# ours\nnumpy==1.26.4  # why\ntool @ https://me:secret@host.example/t.whl\n")
    monkeypatch.setenv("PIP_CONSTRAINT", str(tmp_path / "pins.txt"))
    record_image(session, "team/amd:1", PREFIX, ROWS)
    image = load_catalogue([ROWS]).images.find("team/amd:1")
    assert (str(image.stack.torch.torch.accelerator), image.constraints) == ("ROCm 7.0", ("numpy==1.26.4",))
