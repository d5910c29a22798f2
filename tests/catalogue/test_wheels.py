from datetime import datetime, timezone

import pytest
from packaging.version import Version

from lockgen.model.platform import Platform
from tests.support.stacks import CATALOGUE, build, ngc, target


def day(text):
    return datetime.fromisoformat(f"{text}T23:59:59").replace(tzinfo=timezone.utc)


def names(package, on, as_of=None):
    return [wheel.filename for wheel in CATALOGUE.release_wheels(package, on, as_of)]


def fetched(package, version, torch, on, as_of=None):
    wheel = CATALOGUE.wheel_fetched_by_setup(package, Version(version), torch, on, as_of)
    return wheel and wheel.filename.split("-")[1].partition("+")[2]


@pytest.mark.parametrize(
    ("on", "ending"),
    [
        (target(python="3.10"), "-cp310-cp310-linux_x86_64.whl"),
        (target(python="3.7"), "-cp37-cp37m-linux_x86_64.whl"),
        (target(python="3.12", platform=Platform.LINUX_AARCH64), "-cp312-cp312-linux_aarch64.whl"),
    ],
)
def test_wheels_are_for_the_targets_python_and_machine(on, ending):
    listed = names("flash-attn", on)
    assert listed and all(name.endswith(ending) for name in listed)


def test_as_of_hides_later_releases_and_late_uploads():
    assert CATALOGUE.release_wheels("flash-attn", target(), day("2025-01-28"))[0].version == Version("2.7.3")
    late = "flash_attn-2.7.4.post1+cu12torch2.7cxx11abiTRUE-cp311-cp311-linux_x86_64.whl"
    assert late in names("flash-attn", target())
    assert late not in names("flash-attn", target(), day("2025-08-15"))


def test_a_wheel_has_its_url_hash_and_requirements():
    wheel = CATALOGUE.wheel_fetched_by_setup("flash-attn", Version("2.7.4.post1"), build("torch", "2.5.1"), target())
    assert wheel.artifact.origin.url == (
        "https://github.com/Dao-AILab/flash-attention/releases/download/v2.7.4.post1/"
        "flash_attn-2.7.4.post1%2Bcu12torch2.5cxx11abiFALSE-cp311-cp311-linux_x86_64.whl"
    )
    assert len(wheel.artifact.sha256) == 64
    assert (str(wheel.version), wheel.requires, wheel.gpu_archs) == ("2.7.4.post1", ("torch", "einops"), (80, 90))


@pytest.mark.parametrize(
    ("version", "torch", "label"),
    [
        ("2.0.4", "2.0.1", None),
        ("2.2.1", "1.13.1", "cu117torch1.13cxx11abiFALSE"),
        ("2.3.3", "2.1.0", "cu122torch2.1cxx11abiFALSE"),
        ("2.5.8", "2.0.1", "cu118torch2.0cxx11abiFALSE"),
        ("2.6.3", "2.4.0", "cu123torch2.4cxx11abiFALSE"),
        ("2.7.4.post1", "2.6.0+cu126", "cu12torch2.6cxx11abiTRUE"),
        ("2.8.3", "2.9.0+cu130", "cu12torch2.9cxx11abiTRUE"),
        ("2.8.3", "2.11.0", None),
        ("2.8.3", "2.8.0+cpu", None),
    ],
)
def test_the_wheel_that_setup_downloads(version, torch, label):
    on = target(python="3.12" if version == "2.8.3" else "3.10")
    assert fetched("flash-attn", version, build("torch", torch), on) == label


def test_in_ngc_mamba_asks_for_the_images_own_wheel():
    image = ngc("25.11")
    on = target(python="3.12", base=image.reference)
    wheel = CATALOGUE.wheel_fetched_by_setup("mamba-ssm", Version("2.3.0"), image.stack.torch, on)
    assert "torch25.11" in wheel.filename and wheel.built_for.torch == image.stack.torch.version


def test_setup_does_not_find_a_wheel_that_lies_under_another_tag():
    assert any(name.startswith("causal_conv1d-1.6.1+cu12torch2.8") for name in names("causal-conv1d", target()))
    assert fetched("causal-conv1d", "1.6.1", build("torch", "2.8.0"), target()) is None


def test_unlisted_wheels_are_presumed_only_for_the_torches_of_their_time():
    assert fetched("mamba-ssm", "2.2.2", build("torch", "2.3.1"), target()) == "cu122torch2.3cxx11abiFALSE"
    assert fetched("mamba-ssm", "2.2.2", build("torch", "2.9.0"), target()) is None


def test_a_recorded_file_of_the_pytorch_index():
    (artifact,) = [wheel.artifact for wheel in CATALOGUE.wheels("torch").fitting(target(), "2.7.1+cu128")]
    assert artifact.variant == "cu128"
    assert artifact.filename == "torch-2.7.1+cu128-cp311-cp311-manylinux_2_28_x86_64.whl" and artifact.sha256
