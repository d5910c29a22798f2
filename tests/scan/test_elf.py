import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from lockgen.model.symbols import abi_of, demangle, span
from lockgen.scan.binary.elf import MalformedElf, read_elf
from lockgen.scan.binary.elf_head import Head, read_head
from lockgen.scan.binary.export_index import SHIPPED, ExportIndex, render_index, shipped_index
from tests.support.elves import ALWAYS, NEW_ABI, OLD_ABI, SHIM, SINCE_26, library

SAMPLE = {
    "exports": (ALWAYS, "PyInit_x"),
    "imports": (OLD_ABI, SHIM, "puts", "_ZN5other1fEv"),
    "weak": (SINCE_26,),
    "needed": ("libc10.so", "libcudart.so.12"),
}


def test_it_keeps_torchs_strong_symbols_libraries_and_versions():
    elf = read_elf(io.BytesIO(library(**SAMPLE, soname="libx.so", flags=("-Wl,--enable-new-dtags,-rpath,/a:/b",))))
    assert (elf.imports, elf.exports) == ({OLD_ABI, SHIM}, {ALWAYS})
    assert elf.needed[:2] == SAMPLE["needed"]
    assert (elf.soname, elf.runpath, elf.rpath) == ("libx.so", ("/a", "/b"), ())
    assert any(version.startswith("GLIBC_2.") for version in elf.versions)


@pytest.mark.parametrize("style", ["gnu", "both"])
def test_the_head_of_a_file_tells_what_the_whole_does(style):
    content = library(**SAMPLE, padding=2 << 20, flags=(f"-Wl,--hash-style={style}",))
    head = Head(io.BytesIO(content))
    quick, whole = read_head(head, len(content)), read_elf(io.BytesIO(content))
    assert (quick.imports, quick.exports, quick.versions) == (whole.imports, whole.exports, whole.versions)
    assert set(quick.needed) == set(whole.needed)
    assert len(head.data) < len(content) / 10


def test_another_layout_is_not_guessed_at():
    content = library(**SAMPLE, flags=("-Wl,--hash-style=sysv",))
    assert read_head(Head(io.BytesIO(content)), len(content)) is None


@pytest.mark.parametrize("length", [0, 3, 40, 64, 2000, -100, -1])
def test_a_truncated_file_is_malformed(length):
    with pytest.raises(MalformedElf):
        read_elf(io.BytesIO(library(**SAMPLE)[:length]))


def test_a_linker_script_is_no_fault():
    assert read_elf(io.BytesIO(b"INPUT(libfoo.so.1)\n")) is None


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(-2000, 1500), st.sampled_from([0, 1, 0x7F, 0xFF])), max_size=40))
def test_damage_raises_nothing_else(changes):
    content = bytearray(library(**SAMPLE))
    for position, value in changes:
        content[position] = value
    quick = read_head(Head(io.BytesIO(content)), len(content))
    assert quick is None or quick.size == len(content)
    try:
        elf = read_elf(io.BytesIO(content))
    except MalformedElf as error:
        assert str(error)
    else:
        assert elf is None or elf.size == len(content)


def test_the_shipped_index_is_small_and_knows_the_reported_symbols():
    index = shipped_index()
    assert SHIPPED.stat().st_size < 3_000_000
    assert index.releases[0] == Version("1.13.0")
    assert span(index.releases_with(["_ZN3c104cuda9SetDeviceEi"])) == "2.1 to 2.2"
    assert span(index.releases_with([SINCE_26, OLD_ABI])) == "2.6"
    assert index.missing(Version("2.5.1"), [ALWAYS, SINCE_26, NEW_ABI, SHIM]) == sorted([SINCE_26, NEW_ABI])


def test_an_index_gives_back_every_name_across_its_blocks(tmp_path):
    releases = [Version("2.0"), Version("2.1")]
    masks = {f"torch_{number}": number % 3 + 1 for number in range(1300)}
    (tmp_path / "index").write_bytes(render_index(releases, masks))
    index = ExportIndex(tmp_path / "index")
    assert dict(index.masks()) == masks
    assert index.missing(releases[0], [*masks, "a", "z"]) == sorted(["a", "z", *(n for n in masks if masks[n] == 2)])


@pytest.mark.parametrize(
    ("symbol", "abi", "written"),
    [
        ("_ZN3c105ErrorC2ENS_14SourceLocationESs", False, "c10::Error::Error(c10::SourceLocation, std::string)"),
        ("_ZNK5torch8autograd4Node4nameB5cxx11Ev", True, "torch::autograd::Node::name[abi:cxx11]() const"),
        ("_ZN5torch3jit12ConvertToSsaEv", None, "torch::jit::ConvertToSsa()"),
        ("_ZN2at4_ops5zeros4callEN3c108Arr", None, "at::_ops::zeros::call"),
        (SHIM, None, SHIM),
    ],
)
def test_what_a_name_tells(symbol, abi, written):
    assert (abi_of(symbol), demangle(symbol)) == (abi, written)
