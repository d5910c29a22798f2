"""A venv with a torch stands in for a container image."""

import re
import subprocess

import pytest
from uv import find_uv_bin

from lockgen.install.state import CONSTRAINTS
from tests.support.world import BASE_PYTHON, MINOR, SITE

IMAGE = "registry.example/torch:24.01"
ROW = f"""
[[image]]
reference = "{IMAGE}"
python = "{MINOR}"
glibc = "2.26"
torch = "2.5.0a0+abc123"
cuda = "12.4"
cxx11_abi = true
packages = {{ beta = "1.0" }}
env = {{ TOY_IMAGE_VERSION = "24.01" }}
"""


@pytest.fixture
def image(world, tmp_path, catalogue_rows, monkeypatch):
    catalogue_rows(ROW)
    files = {
        "torch/version.py": "cuda = '12.4'\n",
        "torch/run.py": "def main():\n    import alpha\n    print(alpha.__version__)\n",
        "torch-hook.pth": "import os; os.environ['IMAGE_HOOK'] = 'ran'\n",
        "torch-2.5.0a0+abc123.nv24.1.dist-info/entry_points.txt": "[console_scripts]\ntorchrun = torch.run:main\n",
    }
    world.index.add("torch", "2.5.0a0+abc123.nv24.1", files=files)
    root, uv = tmp_path / "image", [find_uv_bin(), "-q", "--no-cache"]
    subprocess.run([*uv, "venv", "--python", BASE_PYTHON, root], check=True)
    subprocess.run([*uv, "pip", "install", "--python", root, "torch==2.5.0a0+abc123.nv24.1", "beta==1.0"], check=True)
    monkeypatch.setenv("PATH", f"{root}/bin:/usr/bin:/bin")
    world.downloads()
    return root


def run(world, *words):
    return subprocess.run(world.command("run", "--", *words), capture_output=True, text=True)


def test_a_layer_sees_the_image_and_leaves_it_alone(world, image):
    before = sorted(image.rglob("*"))
    world.channel.add("tool", "1.0", files={"bin/tool": "#!/bin/sh\necho tool\n"})
    world.lock("alpha==1.0", "beta==2.0", base=IMAGE, conda=["tool"])
    assert world.create().json["installed"] == ["alpha", "beta"]
    assert sorted(image.rglob("*")) == before
    assert not any("torch" in filename for filename in world.downloads())
    code = "import os, beta, torch; print(beta.__version__, torch.__file__, os.environ['IMAGE_HOOK'])"
    assert world.python(code) == f"2.0 {image / SITE}/torch/__init__.py ran"
    assert run(world, "sh", "-c", "torchrun; tool").stdout == "1.0\ntool\n"
    assert not world.verify("--deep").json["findings"]
    assert world.create().json["changed"] is False


def test_a_second_torch_and_a_cut_link_are_mended(world, image):
    world.lock("alpha==1.0", base=IMAGE)
    world.create()
    world.uv("install", "torch==2.6.0")
    assert world.verify(status=1).errors[0]["package"] == "torch"
    world.create()
    next(world.site.glob("*lockgen*.pth")).unlink()
    world.verify(status=1)
    world.create()
    assert world.python("import torch; print(torch.__version__)").startswith("2.5.0a0")


def test_an_extension_is_built_against_the_images_torch(world, image):
    world.add_extension()
    world.lock("ext==1.0", base=IMAGE, more="[build.ext]\n")
    world.create()
    assert world.python("import ext; print(ext.BUILT_FOR)") == "2.5.0a0+abc123.nv24.1"


@pytest.mark.parametrize("difference", ["no image", "variable", "cuda"])
def test_outside_the_image_it_says_what_to_do(world, image, monkeypatch, difference):
    world.lock("alpha==1.0", base=IMAGE)
    if difference == "no image":
        monkeypatch.setenv("PATH", "/usr/bin:/bin")
    elif difference == "variable":
        monkeypatch.setenv("TOY_IMAGE_VERSION", "23.12")
    else:
        (image / SITE / "torch/version.py").write_text("cuda = '11.8'\n")
    (error,) = world.create(status=1).errors
    assert error["code"] == "not-in-image" and IMAGE in error["fix"] and not world.prefix.exists()


def test_run_and_verify_refuse_outside_the_image(world, image):
    world.lock("alpha==1.0", base=IMAGE)
    world.create()
    image.rename(image.with_name("gone"))
    assert world.verify(status=1).errors[0]["code"] == "not-in-image"
    assert "not that image" in run(world, "true").stderr


def test_a_lock_serves_someone_whose_catalogue_lacks_the_image(world, image, monkeypatch):
    world.lock("alpha==1.0", base=IMAGE)
    monkeypatch.delenv("LOCKGEN_CATALOGUE")
    world.call("lock", "toy", "--check")
    world.create()
    world.verify()


def test_an_image_that_lacks_what_the_lock_relies_on(world, image):
    world.lock("alpha==1.0", base=IMAGE)
    subprocess.run([find_uv_bin(), "pip", "uninstall", "-q", "--python", image, "beta"], check=True)
    assert "lacks beta" in world.create(status=1).errors[0]["message"]


def test_a_layer_follows_its_image_and_keeps_the_users_files(world, image, monkeypatch):
    world.lock("alpha==1.0", base=IMAGE)
    world.create()
    assert not list(world.prefix.glob("bin/activate?*"))
    mine = [world.prefix / path for path in ("bin/activate-cluster.sh", "bin/train", "lib/libmine.so")]
    for file in mine:
        file.write_text("mine")
    moved = image.rename(image.with_name("moved"))
    monkeypatch.setenv("PATH", f"{moved}/bin:/usr/bin:/bin")
    world.create()
    assert [file.read_text() for file in mine] == ["mine"] * 3
    assert run(world, "torchrun").stdout == "1.0\n"
    world.verify("--deep")


def test_a_layer_without_conda_packages_may_have_any_name(world, image, tmp_path):
    world.prefix = tmp_path / "bob's $(touch RAN)"
    world.lock("alpha==1.0", base=IMAGE)
    world.create()
    assert run(world, "torchrun").stdout == "1.0\n" and not (tmp_path / "RAN").exists()


def test_a_label_that_names_the_image_goes_before_the_commit_in_its_notes(world, image, catalogue_rows):
    for tag, commit in (("24.01", "fff999"), ("24.02", "abc123")):
        row = ROW.replace(IMAGE, f"ngc:{tag}").replace("abc123", commit)
        catalogue_rows(row.replace('TOY_IMAGE_VERSION = "24.01"', f'NVIDIA_PYTORCH_VERSION = "{tag}"'))
    world.lock("alpha==1.0", base="ngc:24.02")
    assert "which is that of 24.01" in world.create(status=1).stdout
    world.lock("alpha==1.0", base="ngc:24.01")
    assert not world.create().json["findings"]


@pytest.mark.parametrize("kind", ["dockerfile", "apptainer"])
def test_an_exported_image_has_the_environment_without_its_entry_point(world, image, kind):
    world.channel.add("tool", "1.0", files={"bin/tool": "#!/bin/sh\necho tool\n"})
    world.lock("alpha==1.0", base=IMAGE, conda=["tool"])
    world.create()
    text = world.call("export", "toy", "--format", kind).stdout.replace("/opt/lockgen/env", str(world.prefix))
    lines = re.findall(r'^(?:ENV|    export) (\w+=".*")$', text, re.M)
    code = "import alpha, torch, os; print(os.environ['UV_CONSTRAINT'])"
    script = "".join(f"export {line}\n" for line in lines) + f'tool; python -c "{code}"'
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["tool", f"file://{world.prefix / CONSTRAINTS}"], done.stderr
