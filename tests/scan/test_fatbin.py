"""The fixtures are nvcc's, from fatbins/kernel.cu: `nvcc -fatbin kernel.cu -Xfatbin -compress-all`, with a -gencode
for each code in MADE. plain has -no-compress instead. blackwell is from CUDA 13.2, which compresses with zstd, and also
holds lto_120; the others are from 12.9."""

import io
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from lockgen.scan.binary.fatbin import read_fatbins
from tests.support.elves import kernel_library, library

FOLDER = Path(__file__).with_name("fatbins")
MADE = {
    "ampere": {"sm_80", "compute_80 8.8"},
    "plain": {"sm_80", "compute_80 8.8"},
    "hopper": {"sm_90a"},
    "blackwell": {"sm_100f", "compute_100f 9.2", "sm_120a", "compute_120 9.2"},
    "default": {"sm_52", "compute_52 8.8"},
}


def read(*parts):
    fatbins = read_fatbins(io.BytesIO(kernel_library(*parts)))
    return fatbins and {frozenset(f"{code} {code.ptx or ''}".strip() for code in each) for each in fatbins}


@pytest.mark.parametrize("name", MADE)
def test_it_reads_what_nvcc_was_asked_for(name):
    assert read(name) == {frozenset(MADE[name])}


@pytest.mark.skipif(not shutil.which("cuobjdump"), reason="needs cuobjdump")
@pytest.mark.parametrize("name", MADE)
def test_cuobjdump_lists_the_same(name):
    command = ["cuobjdump", "-lelf", "-lptx", FOLDER / f"{name}.fatbin"]
    listed = re.findall(r"sm_(\d+a?)f?\.(cubin|ptx)", subprocess.run(command, capture_output=True, text=True).stdout)
    (fatbin,) = read_fatbins(io.BytesIO(kernel_library(name)))
    assert set(listed) == {(f"{one.arch}{one.scope.strip('f')}", "ptx" if one.ptx else "cubin") for one in fatbin}


def test_each_source_file_is_kept_apart_across_padding():
    assert read("ampere", bytes(24), "hopper", "plain") == {frozenset(MADE["ampere"]), frozenset(MADE["hopper"])}


def test_a_file_that_was_compiled_for_no_gpu_does_not_count_beside_others():
    assert read("default", "hopper") == {frozenset(MADE["hopper"])}


def test_ptx_too_short_to_be_sure_of_a_kernel_does_not_count():
    content = bytearray((FOLDER / "ampere.fatbin").read_bytes())
    content[72:80] = (1500).to_bytes(8, "little")
    assert read(bytes(content)) == frozenset()


def test_a_library_with_no_fatbin_has_no_code():
    assert read_fatbins(io.BytesIO(library())) == frozenset()


def test_a_layout_that_is_not_understood_is_unknown_and_never_a_part_of_the_list():
    whole = (FOLDER / "ampere.fatbin").read_bytes()
    assert read("hopper", b"another format, not a fatbin....") is None
    assert read("hopper", whole[:-100]) is None
    assert read(whole[:20] + bytes(12) + whole[32:]) is None


def test_damaged_headers_never_raise():
    content, rng = kernel_library("blackwell", "ampere"), random.Random(0)
    start, outcomes = content.index(b"\x50\xed\x55\xba"), set()
    for _ in range(300):
        damaged = bytearray(content)
        damaged[rng.choice([rng.randrange(64), start + rng.randrange(80)])] = rng.randrange(256)
        outcomes.add(read_fatbins(io.BytesIO(damaged)) is None)
    assert outcomes == {True, False}
