import pytest
from packaging.version import Version

from lockgen.model.build import Artifact, Build, BuiltFor
from lockgen.model.linking import evidence
from lockgen.model.origin import FromImage, Git
from lockgen.model.stack import Stack
from lockgen.report.findings import render
from lockgen.rules.audit import audit
from tests.support.stacks import CATALOGUE, build, flash_attn, ngc, target

H200 = target("H200", driver="550", glibc="2.35")


def findings(*builds, on=H200):
    return [render(problem) for problem in audit(Stack(builds), on, CATALOGUE)]


def verdict(*builds, on=H200):
    return [(f.code, f.package) if f.severity == "error" else f.code for f in findings(*builds, on=on)]


def torch(version, **options):
    return build("torch", version, **options)


def compiled(name, version, against, on=H200, **options):
    return CATALOGUE.describe_compiled(name, Version(version), against, on, **options)


FOR_2_5 = flash_attn("2.7.4.post1+cu12torch2.5cxx11abiFALSE")
MISMATCH = [("torch-mismatch", "flash-attn")]


def test_the_r1v_stack_is_sound_and_a_patch_of_torch_does_not_matter():
    others = FOR_2_5, build("vllm", "0.7.2"), build("transformers", "4.49.0"), build("numpy", "1.26.4")
    assert verdict(torch("2.5.1"), *others) == verdict(torch("2.5.0"), *others) == []


def test_another_minor_is_unsupported_and_the_fix_is_the_wheel_for_it():
    [finding] = findings(torch("2.6.0"), FOR_2_5)
    assert "unsupported" in finding.message and "will fail" not in finding.message
    assert "2.7.4.post1%2Bcu12torch2.6cxx11abiFALSE-cp311" in finding.fix


def test_a_label_that_lies_about_the_abi():
    wheel = flash_attn("2.8.2+cu12torch2.6cxx11abiFALSE")
    [finding] = findings(torch("2.6.0"), wheel)
    assert finding.code == "cxx11-abi" and "whatever its file name says" in finding.message
    assert "/v2.7.4.post1/" in finding.fix
    assert verdict(torch("2.6.0+cu126"), wheel) == []


def test_a_wheel_built_on_a_nightly_fits_that_nightly_and_not_the_release():
    assert verdict(torch("2.6.0"), flash_attn("2.7.3+cu12torch2.6cxx11abiFALSE")) == [], "reported to work"
    wheel = flash_attn("2.7.2.post1+cu12torch2.6cxx11abiFALSE")
    assert verdict(torch("2.6.0"), wheel) == MISMATCH
    assert verdict(torch("2.6.0.dev20241001+cu124"), wheel) == []
    assert verdict(torch("2.6.0.dev20241002+cu124"), wheel) == MISMATCH


@pytest.mark.parametrize(
    ("tag", "wheel", "expected"),
    [
        ("23.12", "2.5.1.post1+cu122torch2.2cxx11abiTRUE", []),
        ("23.11", "2.5.1.post1+cu122torch2.2cxx11abiTRUE", MISMATCH),
        ("23.12", "2.5.1.post1+cu122torch2.2cxx11abiFALSE", MISMATCH),
        ("23.12", "2.5.2+cu122torch2.2cxx11abiTRUE", MISMATCH),
        ("23.05", "2.3.3+cu121torch2.0cxx11abiTRUE", MISMATCH),
    ],
)
def test_on_a_vendors_torch_only_a_wheel_reported_to_work_passes(tag, wheel, expected):
    assert verdict(ngc(tag).stack.torch, flash_attn(wheel, "cp310")) == expected


def test_what_is_compiled_against_a_vendors_torch_fits_that_one_alone():
    extension = compiled("flash-attn", "2.5.2", ngc("23.11").stack.torch)
    assert verdict(ngc("23.11").stack.torch, extension) == []
    assert verdict(ngc("23.12").stack.torch, extension) == verdict(torch("2.2.0"), extension) == MISMATCH


def test_no_catalogued_image_is_at_odds_with_itself():
    for image in CATALOGUE.images.every():
        assert verdict(*image.stack.values(), on=target(base=image.reference)) == [], image.reference


def test_breaking_a_bound_of_an_images_package_is_a_warning():
    stack = ngc("23.11").stack
    stack = stack.with_builds(compiled("flash-attn", "2.5.2", stack.torch))
    [finding] = findings(*stack.values())
    assert (finding.severity, finding.package) == ("warning", "transformer-engine") and "<=2.0.4" in finding.message
    declaring = Build("cudf", Version("23.10"), Artifact(FromImage()), requires=("protobuf<5,>=4.21",))
    assert verdict(declaring, build("protobuf", "5.0")) == ["known-conflict"]


def test_a_stable_abi_has_a_floor_and_a_cuda_major():
    anywhere = target()
    assert verdict(torch("2.13.0"), build("torchaudio", "2.11.0"), on=anywhere) == []
    found = findings(torch("2.10.0"), build("torchaudio", "2.11.0"))
    assert [finding.code for finding in found] == ["torch-mismatch", "cuda-runtime"]
    assert found[0].fix == 'pip install "torchaudio==2.10.0" "torch==2.10.0"'
    [finding] = findings(torch("2.12.0"), build("xformers", "0.0.35"), on=anywhere)
    assert finding.code == "cuda-runtime" and '"torch==2.12.0+cu126" --index-url' in finding.fix


@pytest.mark.parametrize(
    ("version", "name", "old", "fix"),
    [
        ("2.5.1+cu118", "torchvision", "0.20.1", '"torchvision==0.20.1+cu118" --index-url'),
        ("2.5.1+cpu", "torchvision", "0.20.1", '"torchvision==0.20.1+cpu" --index-url'),
        ("2.6.0", "vllm", "0.7.2", '"vllm>=0.8.0,<=0.8.5.post1" "torch==2.6.*"'),
        ("2.13.0", "torchaudio", "2.9.1", '"torchaudio>=2.11.0,<=2.11.1" "torch==2.13.*"'),
    ],
)
def test_the_fix_names_the_release_for_this_torch(version, name, old, fix):
    assert fix in findings(torch(version), build(name, old), on=target())[0].fix


def test_the_driver_floor_is_that_of_the_cuda_major():
    assert verdict(torch("2.10.0"), on=target("H200", driver="525")) == []
    [finding] = findings(torch("2.11.0"))
    assert finding.code == "driver" and '"torch==2.11.0+cu128"' in finding.fix


def test_what_the_target_leaves_open_is_not_judged():
    stack = torch("2.16.0"), Build("wide", Version("1"), glibc=Version("2.39"), gpu_archs=(75,))
    assert verdict(*stack, on=target()) == verdict(*stack, on=target(gpus=(), driver="470")) == []
    assert verdict(*stack) == [("driver", "torch"), ("gpu-arch", "wide"), ("glibc", "wide")]


@pytest.mark.parametrize(
    ("gpu", "version", "fix"),
    [
        ("RTX 5090", "2.7.1", "torch==2.7.1+cu128"),
        ("RTX 5090", "2.5.1", "torch==2.7.0+cu128"),
        ("V100", "2.11.0", "torch==2.11.0+cu126"),
        ("H100", "1.13.1", "torch==2.0.0+cu118"),
        ("A100", "1.12.1", "torch==1.13.0"),
        ("A100", "2.5.1+cpu", "torch==2.5.1"),
    ],
)
def test_a_torch_without_code_for_the_gpu(gpu, version, fix):
    [finding] = findings(torch(version), on=target(gpu))
    assert (finding.code, finding.severity) == ("gpu-arch", "error") and f'"{fix}"' in finding.fix


def test_in_an_image_the_fix_is_another_image():
    image = ngc("25.10")
    [finding] = findings(image.stack.torch, on=target("RTX 4090", driver="550", base=image.reference))
    assert finding.fix.startswith("use the image nvcr.io/nvidia/pytorch:25.06-py3")


def test_flash_attn_on_old_and_new_gpus():
    turing, blackwell = target("RTX 3060", "RTX 2080 Ti"), target("B200")
    for extension in (FOR_2_5, compiled("flash-attn", "2.7.4.post1", torch("2.5.1"), turing)):
        [finding] = findings(torch("2.5.1"), extension, on=turing)
        assert finding.code == "gpu-arch" and "2080" in finding.message and "3060" not in finding.message
    assert verdict(torch("2.0.1"), compiled("flash-attn", "1.0.9", torch("2.0.1"), turing), on=turing) == []
    new = torch("2.8.0")
    assert verdict(new, compiled("flash-attn", "2.7.3", new, blackwell), on=blackwell) == []
    assert verdict(new, compiled("flash-attn", "2.6.3", new, blackwell), on=blackwell) == [("gpu-arch", "flash-attn")]


def test_glibc_whatever_the_tag_says():
    wheel = flash_attn("2.8.3+cu12torch2.5cxx11abiFALSE")
    [finding] = findings(torch("2.5.1"), wheel, on=target(glibc="2.31"))
    assert finding.code == "glibc" and "/v2.7.4.post1/" in finding.fix
    assert verdict(torch("2.5.1"), wheel, on=target(glibc="2.32")) == []


@pytest.mark.parametrize(
    ("name", "version", "against", "expected"),
    [
        ("flash-attn", "2.8.3", "2.13.0", []),
        ("flash-attn", "2.8.3", "2.14.0", MISMATCH),
        ("flash-attn", "2.8.3", "2.1.2", MISMATCH),
        ("flash-attn", "2.8.3", "2.8.0+cpu", [("cuda-runtime", "flash-attn")]),
        ("flash-attn", "2.2.1", "1.12.1", [("toolkit-mismatch", "flash-attn")]),
        ("mamba-ssm", "2.2.2", "2.3.1", [("unbuildable", "mamba-ssm")]),
        ("unlisted", "1", "2.8.0+cpu", []),
    ],
)
def test_source_builds(name, version, against, expected):
    assert verdict(torch(against), compiled(name, version, torch(against), target()), on=target()) == expected


def test_a_checkout_may_have_mended_its_releases_limit():
    checkout = compiled("flash-attn", "2.8.3", torch("2.14.0"), artifact=Artifact(Git("")))
    assert verdict(torch("2.14.0"), checkout, on=target()) == ["torch-mismatch"]


@pytest.mark.parametrize(
    ("package", "dependency", "fix"),
    [
        (("vllm", "0.9.2"), ("transformers", "4.54.1"), '"transformers<4.54.0"\n# or\npip install "vllm>=0.10.0"'),
        (("vllm", "0.9.2"), ("transformers", "5.0.0"), '"transformers<4.54.0"\n# or\npip install "vllm>0.11.0"'),
        (("transformers", "5.27.1"), ("torch", "2.4.0"), '"torch>=2.6.0"\n# or\npip install "transformers<5.15.0"'),
        (("transformers", "5.15.0.dev0"), ("torch", "2.3.1"), '"torch>=2.4.0"\n# or\npip install "transformers<5.1.0"'),
        (("peft", "0.14.0"), ("transformers", "4.39.3"), '"transformers>=4.43.0"\n# or\npip install "peft<0.14.0"'),
        (("torch", "2.2.2+cu118"), ("numpy", "2.0.0"), '"numpy<2"\n# or\npip install "torch>=2.3.0"'),
    ],
)
def test_bounds_give_one_error_on_the_package_that_breaks(package, dependency, fix):
    found = [finding for finding in findings(build(*package), build(*dependency)) if finding.code == "known-conflict"]
    assert [(f.severity, f.package, f.fix) for f in found] == [("error", package[0], f"pip install {fix}")]


def test_a_bound_on_one_feature_is_a_warning():
    assert verdict(torch("2.5.1"), build("transformers", "4.55.0")) == ["known-conflict"]


def test_unknown_is_a_warning_never_silence():
    unknown = Build("kernels", Version("1"), built_for=BuiltFor())
    assert verdict(torch("2.5.1"), unknown) == ["unverified"]
    assert (evidence(unknown, torch("2.5.1")), evidence(FOR_2_5, torch("2.5.1"))) == ("unknown", "declared")
    assert verdict(FOR_2_5) == ["torch-missing"]
    assert verdict(build("apex", "0.9.10.dev0", "apex-0.9.10dev.tar.gz")) == [("wrong-package", "apex")]


def test_a_torch_newer_than_the_catalogue_is_judged_and_says_so():
    found = findings(torch("9.0.0", requires=["cuda-toolkit==14.0"]))
    assert [finding.code for finding in found] == ["driver", "uncatalogued-torch"]
    assert "index metadata (CUDA 14.0)" in found[1].message
