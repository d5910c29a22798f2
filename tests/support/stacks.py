"""Short ways to write targets and builds of the shipped catalogue."""

from packaging.version import Version

from lockgen.catalogue.catalogue import load_catalogue
from lockgen.model.build import Artifact
from lockgen.model.origin import FROM_DEFAULT_INDEX, Url
from lockgen.model.target import Target

CATALOGUE = load_catalogue()


def target(*gpus, python="3.11", driver=None, glibc=None, **fields):
    fields.setdefault("gpus", tuple(map(CATALOGUE.hardware.gpu, gpus)) or None)
    return Target(Version(python), driver=driver and Version(driver), glibc=glibc and Version(glibc), **fields)


def build(name, version, filename=None, origin=FROM_DEFAULT_INDEX, catalogue=CATALOGUE, **options):
    if filename:
        options["artifact"] = Artifact(origin, filename)
    return catalogue.describe(name, Version(version), **options)


def flash_attn(labelled_version, python="cp311"):
    filename = f"flash_attn-{labelled_version}-{python}-{python}-linux_x86_64.whl"
    return build("flash-attn", labelled_version, filename, Url(f"https://releases.example/{filename}"))


def ngc(tag):
    return CATALOGUE.images.find(f"nvcr.io/nvidia/pytorch:{tag}-py3")
