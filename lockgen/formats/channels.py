"""conda channels, as a spec and a lock name them."""

import re
from urllib.parse import urlsplit

from lockgen.formats import safe
from lockgen.model.errors import BadInput
from lockgen.model.urls import redact

_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)
_URL = re.compile(r"(https?://[\w.\[\]:-]+|file://(?=/))(/[\w.%+~=:/-]*)?", re.ASCII)


def parse_channel(text: str) -> str:
    """A name, such as bioconda or nvidia/label/cuda-12.4.0, or a URL."""
    channel = text.strip().rstrip("/")
    if "://" in channel and (redact(channel) != channel or "@" in urlsplit(channel).netloc):
        fix = "put the login in ~/.netrc; or name the channel, and give its URL under custom_channels in ~/.condarc"
        raise BadInput(f"the channel {redact(channel)} holds a secret", fix=fix)
    if channel in ("defaults", "nodefaults"):
        fix = "leave it out" if channel == "nodefaults" else "give the URL of each channel that it stands for"
        raise BadInput(f"{channel} is a setting of conda's, and no channel", fix=fix)
    if not (_NAME.fullmatch(channel) or _URL.fullmatch(channel)):
        raise BadInput(f"{text!r} is neither the name nor the URL of a channel", fix="a folder is file:///its/path")
    return channel


def bound_requirement(text: str) -> str:
    """A conda requirement, which CHANNEL:: may precede."""
    channel, _, plain = " ".join(text.split()).rpartition("::")
    if not safe.CONDA_SPEC.fits(plain):
        raise BadInput(f"{text!r} is not {safe.CONDA_SPEC.what}", fix='write it as "ffmpeg" or "ffmpeg >=6,<8"')
    return f"{parse_channel(channel)}::{plain}" if channel else plain
