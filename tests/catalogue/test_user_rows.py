import re
from pathlib import Path

import pytest
from packaging.version import Version

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.model.errors import BadInput
from tests.support.stacks import build, target

WHEEL = "flash_attn-2.7.4.post1+cu12torch2.5cxx11abiFALSE-cp311-cp311-linux_x86_64.whl"


def catalogue_of(*texts):
    paths = [Path(f"rows{number}.toml") for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_catalogue(paths)


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_the_manuals_example(saved):
    manual = (Path(__file__).parents[2] / "docs/catalogue.md").read_text()
    catalogue = catalogue_of(saved(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1]))
    assert build("my-kernels", "1.2.3", catalogue=catalogue).built_for.torch == Version("2.5")
    assert [wheel.built_for.torch for wheel in catalogue.release_wheels("my-kernels", target())] == [Version("2.6")]
    assert not catalogue.bounds_of("my-kernels", Version("1"))[0].allows(Version("3.3"))
    assert catalogue.hardware.gpu("house gpu").arch == 90
    assert catalogue.package("flash-attn") is None and catalogue.release_wheels("flash-attn", target()) == []


def test_later_rows_override_field_by_field():
    catalogue = catalogue_of(
        '[[package]]\nname = "Flash_Attn"\nbuild.memory_per_job_gb = 8\n[[torch]]\nversion = "2.5.1"\ngpu_archs = [1]',
        '[[torch]]\nversion = "2.5.1"\ngpu_archs = [120]\n[[gpu]]\nnames = "H100"\narch = 89\n'
        '[[bound]]\npackage = "torch"\nversions = "<2.3.0"\ndependency = "numpy"\nseverity = "warning"\n'
        '[[image]]\nreference = "nvcr.io/nvidia/pytorch:23.11-py3"\npackages = { numpy = "1.24.4" }',
    )
    recipe = catalogue.package("flash-attn", Version("2.7.4.post1")).build
    assert (recipe.memory_per_job_gb, recipe.files) == (8, 85)
    torch = build("torch", "2.5.1", catalogue=catalogue)
    assert (torch.gpu_archs, torch.torch.cuda) == ((120,), Version("12.4"))
    assert catalogue.hardware.gpu("H100").arch == 89
    assert [(bound.severity, str(bound.requires)) for bound in catalogue.bounds_of("torch", Version("2.2.2"))] == [
        ("warning", "<2")
    ]
    assert {"numpy", "flash-attn"} < set(catalogue.images.find("nvcr.io/nvidia/pytorch:23.11-py3").stack)


def test_a_wheel_at_another_url_keeps_its_facts_but_not_its_hash():
    catalogue = catalogue_of(f'[[wheel]]\npackage = "flash-attn"\nurl = "https://own.example/w/"\nfiles = "{WHEEL}"')
    [wheel] = [wheel for wheel in catalogue.release_wheels("flash-attn", target()) if wheel.filename == WHEEL]
    assert wheel.origin.url.startswith("https://own.example/w/flash_attn-")
    assert (wheel.artifact.sha256, wheel.gpu_archs) == (None, (80, 90))


@pytest.mark.parametrize(
    ("text", "line", "says", "fix"),
    [
        ('[[package]]\nname = "a"\n\n[[package]]\nname = "b"\nlink_torch = true', 6, "link_torch", "links_torch"),
        ('[[package]]\nname = "a"\n[package.build]\nfile = 3', 4, "build.file", "files"),
        ("[[torch]]\nversion = 2.10", 2, "in quotes", None),
        ('[[package]]\nname = "a"\nversions = "1.2"', 3, "range", None),
        ('[[package]]\nname = "a"\nlinks_torch = "yes"', 3, "true or false", None),
        ('[[package]]\nname = "../a"', 2, "package name", None),
        ('[[gpu]]\nnames = ["X"]', 1, "arch is missing", "arch"),
        ('[[bound]]\npackage = "a"\ndependency = "b"\nseverity = "warn"', 4, "one of", "warning"),
        ('[[wheel]]\npackage = "a"\nfiles = ["a.tar.gz"]', 3, "wheel", None),
        ('[[wheel]]\npackage = "a"\nfiles = ["a-1-py3-none-any.whl"]', 1, "url is missing", "url"),
        (f'[[wheel]]\npackage = "a"\nurl = "https://a.example"\nfiles = ["{WHEEL}"]', 4, "not a wheel of a", None),
        ('[[image]]\nreference = "a:1"\npython = "3.11"', 1, "torch is missing", "torch"),
        ('[[packages]]\nname = "a"', 1, "not a kind", "package"),
        ('[package]\nname = "a"', 1, "list of rows", "[[package]]"),
        ('[[package]]\nname = "a', 2, "not valid TOML", None),
        ("# é".encode("utf-16"), None, "not UTF-8", "UTF-8"),
    ],
)
def test_a_bad_row_is_named_with_its_place(text, line, says, fix):
    with pytest.raises(BadInput) as error:
        catalogue = catalogue_of(text)
        catalogue.images.every()
        catalogue.release_wheels("a", target())
    [finding] = error.value.findings
    assert (finding.file, finding.line) == ("rows0.toml", line)
    assert says in finding.message and (fix or "") in (finding.fix or "")


def test_show_gives_the_users_rows_beside_the_shipped(lockgen, catalogue_rows):
    catalogue_rows('[[package]]\nname = "flash-attn"\nnote = "[bold]ours"')
    shown = lockgen("catalogue", "show", "Flash_Attn").stdout
    assert 'note = "[bold]ours"' in shown and "FLASH_ATTN_CUDA_ARCHS" in shown
    assert re.search(r"^2\.7\.4\.post1 +50 ", shown, re.MULTILINE)
    covered = {row["package"]: row["known"] for row in lockgen("catalogue", "show", "--json").json["covered"]}
    assert covered["vllm"] == "links torch, bounds on transformers"
    assert "did you mean xformers?" in lockgen("catalogue", "show", "xformer", status=2).text
