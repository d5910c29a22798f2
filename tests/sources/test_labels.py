import re

import pytest
from packaging.version import Version

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.catalogue.labels import read_label, read_path
from lockgen.catalogue.source_rows import LabelRow
from lockgen.model.origin import Index
from lockgen.model.source import IndexFile

LABELS = {
    "pt25cu124": "cu124torch2.5",
    "pt113cu117": "cu117torch1.13",
    "pt210cpu": "cputorch2.10",
    "cu124torch2.5": "cu124torch2.5",
    "cu.12.8.torch.2.11": "cu128torch2.11",
    "cu12.8torch2.10.0cxx11abiTRUE": "cu128torch2.10cxx11abitrue",
    "cu12torch25.11cxx11abiFALSE": "cu12torch25.11cxx11abifalse",
    "cu124torch2.5gite2743ab": "cu124torch2.5",
    "5043d15pt2.5.1cu124": "cu124torch2.5",
    "torch210cu121": "cu121torch2.1",
    "torch210cu128": "cu128torch2.10",
    "torch2100cu128": "cu128torch2.10",
    "torch251cu124": "cu124torch2.5",
    "torch113cu117": "cu117torch1.13",
    "rocm7.2torch2.14": "rocm7.2torch2.14",
    "cu129": "cu129",
    "git1234abc": "",
    "script2.1": "",
}
PATHS = {
    "/whl/torch-2.5.1+cu124.html": "cu124torch2.5",
    "/mmcv/dist/cpu/torch2.1.0/index.html": "cputorch2.1",
    "/torch-2.8.0_cu129.html": "cu129torch2.8",
    "/wheels/torch-2.4/cu124/repo.html": "cu124torch2.4",
    "/pytorch3d/packaging/wheels/py310_cu121_pyt210/download.html": "cu121torch2.1",
    "/pytorch3d/packaging/wheels/py38_cu113_pyt1110/download.html": "cu113torch1.11",
    "/artifactory/api/pypi/pytorch3d/simple": "",
    "/docu124/cpufreq/pytorch-24.10/": "",
}


def test_every_spelling_comes_to_one():
    assert {label: str(read_label(label)) for label in LABELS} == LABELS
    assert {path: str(read_path(path)) for path in PATHS} == PATHS
    assert all(read_label(plain) == read_label(label) for label, plain in LABELS.items())


def test_each_shipped_pattern_matches_its_examples():
    rows = load_catalogue().store.rows("label", LabelRow)
    assert all(row.examples and all(re.search(row.pattern, each.lower()) for each in row.examples) for row in rows)


@pytest.mark.parametrize(
    ("filename", "page", "expected"),
    [
        ("dgl-2.4.0+cu118-cp311-cp311-linux_x86_64.whl", "/torch-2.4/cu124/repo.html", "cu118torch2.4"),
        ("six-1.0-py3-none-any.whl", "/torch-2.4/cu124/repo.html", "None"),
        ("ours-1.0+t2x7.cu126-cp311-cp311-linux_x86_64.whl", "/all.html", "cu126torch2.7"),
    ],
)
def test_the_name_goes_before_the_page_and_a_user_adds_a_spelling(filename, page, expected, tmp_path):
    rows = tmp_path / "rows.toml"
    rows.write_text("[[label]]\npattern = 't(?P<torch_major>\\d)x(?P<torch_minor>\\d+)'\n")
    index = Index("it", url=f"https://torch2.0.example.org{page}", flat=True)
    file = IndexFile("x", Version("1"), filename, f"https://example.org/{filename}", index=index)
    assert str(load_catalogue([rows]).spellings.of(file)) == expected
