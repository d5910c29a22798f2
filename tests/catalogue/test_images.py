import pytest
from packaging.version import Version

from lockgen.model.origin import FromImage
from tests.support.stacks import CATALOGUE, ngc


def test_an_ngc_image():
    image = ngc("23.11")
    torch = image.stack.torch
    assert (image.python, image.has_nvcc, image.env) == (Version("3.10"), True, {"NVIDIA_PYTORCH_VERSION": "23.11"})
    assert (torch.torch.kind, torch.torch.cxx11_abi, torch.origin) == ("vendor", True, FromImage())
    assert image.stack["flash-attn"].built_for.torch == torch.version == Version("2.2.0a0+6a974be")


def test_every_ngc_image_holds_a_torchvision_for_its_torch():
    images = [image for image in CATALOGUE.images.every() if image.reference.startswith("nvcr.io")]
    assert images and all(each.stack["torchvision"].built_for.torch == each.stack.torch.version for each in images)
    assert "nvcr.io/nvidia/pytorch:24.07-py3 is taken to have torchvision 0.19.0a0." in ngc("24.07").assumptions


def test_what_is_only_recalled_is_an_assumption():
    assert "transformer-engine is unconfirmed" in ngc("23.12").assumptions[0]
    assert not any("unconfirmed" in assumption for assumption in ngc("23.11").assumptions)


@pytest.mark.parametrize("form", ["{}", "docker.io/{}", "docker://{}", "{}@sha256:" + "a" * 64])
def test_a_pytorch_image_is_read_from_its_tag(form):
    image = CATALOGUE.images.find(form.format("pytorch/pytorch:2.6.0-cuda12.6-cudnn9-runtime"))
    torch = image.stack.torch.torch
    assert (torch.kind, torch.cuda, torch.cxx11_abi, image.has_nvcc) == ("release", Version("12.6"), True, False)
    assert image.stack["torchvision"].version == Version("0.21.0")
    assert "Python 3.11" in image.assumptions[0]


@pytest.mark.parametrize(
    "reference", ["pytorch/pytorch:latest", "ubuntu:22.04", "nvcr.io/nvidia/pytorch:25.07-py3", ""]
)
def test_other_images_are_unknown(reference):
    assert CATALOGUE.images.find(reference) is None


def test_an_image_named_for_a_release_has_that_releases_torch():
    images = CATALOGUE.images
    image = images.find("docker.io/vllm/vllm-openai:v0.11.0")
    versions = [str(image.stack[name].version) for name in ("vllm", "torch", "torchvision")]
    assert (str(image.python), str(image.cuda), versions) == ("3.12", "12.8", ["0.11.0", "2.8.0", "0.23.0"])
    assert image.stack["vllm"].built_for.torch == image.stack["torch"].version
    assert str(images.find("vllm/vllm-openai:v0.15.1-cu130").cuda) == "13.0"
    for reference in ("vllm/vllm-openai:latest", "vllm/vllm-openai:v9.0.0", "pytorch/pytorch:2.5.1"):
        assert images.find(reference) is None


def test_a_label_that_names_its_image_goes_before_its_commit():
    torch = CATALOGUE.describe("torch", Version("2.7.0a0+0123456789.nv25.02")).torch
    assert torch.catalogued and str(torch.cuda) == "12.8"
