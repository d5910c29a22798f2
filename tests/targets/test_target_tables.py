"""[targets.NAME] and --platform, as they are read."""

from pathlib import Path

import pytest
from packaging.tags import parse_tag

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.formats.hints import parse_hints
from lockgen.formats.spec_file import parse_spec
from lockgen.formats.values import parse_platform
from lockgen.model.errors import BadInput
from lockgen.model.markers import wheel_rank
from lockgen.scan import machine

CATALOGUE = load_catalogue()
CLUSTER = 'python = "3.12"\ngpus = ["H100"]\ndriver = "570"\nglibc = "2.34"'
NGC = 'base = "nvcr.io/nvidia/pytorch:25.02-py3"\ngpus = ["H100"]'


def spec_with(default, table, name="other"):
    text = f'requires = ["torch", "Flash_Attn"]\n[target]\n{default}\n[targets.{name}]\n{table}'
    return parse_spec(text, Path("envs/x"), CATALOGUE)


@pytest.mark.parametrize(
    ("default", "table", "expected"),
    [
        (CLUSTER, 'driver = "535"', "linux-64, H100, Python 3.12, glibc 2.34, driver 535"),
        (CLUSTER, 'platform = "osx-arm64"', "osx-arm64, Python 3.12, macOS 14"),
        (CLUSTER, "gpus = []", "linux-64, no GPU, Python 3.12, glibc 2.34"),
        (CLUSTER, 'gpus = ["MI300X"]', "linux-64, MI300X, Python 3.12, glibc 2.34"),
        (
            f'{CLUSTER}\nplatform = "linux-64"',
            'gpus = ["GH200"]',
            "linux-aarch64, GH200, Python 3.12, glibc 2.34, driver 570",
        ),
        ('gpus = ["GH200"]', 'driver = "580"', "linux-aarch64, GH200, Python 3.11, glibc 2.28, driver 580"),
        ('gpus = ["GH200"]', 'gpus = ["A100"]', "linux-64, A100, Python 3.11, glibc 2.28"),
        ('gpus = ["GH200"]', 'platform = "linux-64"', "linux-64, Python 3.11, glibc 2.28"),
        ('platform = "osx-arm64"\nmacos = 15', 'gpus = ["A100"]', "linux-64, A100, Python 3.11, glibc 2.28"),
        (NGC, 'platform = "osx-arm64"', "osx-arm64, Python 3.12, macOS 14"),
        (NGC, 'base = ""', "linux-64, H100, Python 3.12, glibc 2.28"),
    ],
)
def test_a_target_inherits_what_applies_to_it(default, table, expected):
    assert str(spec_with(default, table).targets["other"].target) == expected


def test_without_takes_a_package_out_of_one_target_alone():
    spec = spec_with(CLUSTER, 'without = ["flash.attn"]')
    assert [len(spec.for_target(name).requires) for name in ("default", "other")] == [2, 1]


@pytest.mark.parametrize(
    ("name", "table", "says", "line"),
    [
        ("default", "", "name of [target]", 7),
        ('"../up"', "", "not a target's name", 7),
        ("mac", 'platform = "osx-arm64"\ndriver = "550"', "does not apply to osx-arm64", 9),
        ("gh", 'platform = "linux-64"\ngpus = ["GH200"]', "always linux-aarch64", 9),
        ("ci", 'without = ["torch>=2"]', "not a package name", 8),
        ("ci", 'platform = "win-64"', "not a platform", 8),
    ],
)
def test_a_bad_table_is_refused_at_its_line(name, table, says, line):
    with pytest.raises(BadInput) as caught:
        spec_with(CLUSTER, table, name)
    assert says in caught.value.findings[0].message and caught.value.findings[0].line == line


def test_platforms_are_read_as_other_tools_spell_them():
    spellings = {
        "linux-64": ["linux/amd64", "x86_64", "x86_64-unknown-linux-gnu", "Linux x86_64"],
        "linux-aarch64": ["linux/arm64", "arm64", "linux/arm64/v8", "aarch64-linux"],
        "osx-arm64": ["macos", "aarch64-apple-darwin", "Darwin arm64"],
    }
    for platform, texts in spellings.items():
        assert [parse_platform(text) for text in texts] == [platform] * len(texts)
    for text in ("osx-64", "linux/arm/v7", "linux-ppc64le", "win-arm64", "x86_64-unknown-linux-musl", ""):
        with pytest.raises(BadInput):
            parse_platform(text)


def test_a_gpu_implies_its_platform_and_this_machine_says_nothing_of_another(monkeypatch):
    monkeypatch.setattr(machine, "local_platform", lambda: machine.Platform.LINUX_64)
    target, _ = machine.complete_target(parse_hints(CATALOGUE, "3.12", ["NVIDIA GH200 480GB"]), CATALOGUE)
    assert str(target) == "linux-aarch64, GH200, Python 3.12, glibc 2.28"
    with pytest.raises(BadInput, match="always linux-aarch64"):
        parse_hints(CATALOGUE, gpus=["GB200"], platform="linux-64")


def test_a_mac_takes_the_wheels_of_its_macos_and_older():
    target = spec_with(CLUSTER, 'platform = "osx-arm64"\nmacos = "13.5"').targets["other"].target
    platforms = (
        "macosx_11_0_arm64",
        "macosx_10_9_universal2",
        "macosx_14_0_arm64",
        "macosx_11_0_x86_64",
        "linux_aarch64",
    )
    fits = [wheel_rank(parse_tag(f"cp312-cp312-{each}"), target) is not None for each in platforms]
    assert fits == [True, True, False, False, False]
