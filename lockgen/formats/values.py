"""Versions, dates and requirements as people type them, in a spec or on the command line."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timezone
from urllib.parse import parse_qs, unquote, urlsplit

import tomli
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.formats import safe
from lockgen.model.errors import BadInput, did_you_mean
from lockgen.model.platform import Platform
from lockgen.model.problem import Code, Problem
from lockgen.model.spec import LocalRequirement, UrlRequirement, Wanted
from lockgen.model.urls import public_text, redact, without_secrets

MAX_REQUIREMENT_LENGTH = 2000
MAX_REQUIREMENTS = 2000
_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".tar.bz2", ".zip")
_PLATFORM_WORDS = {
    **dict.fromkeys(("osx", "macos", "macosx", "darwin", "apple"), "mac"),
    **dict.fromkeys(("arm64", "aarch64"), "arm"),
    **dict.fromkeys(("amd64", "x64", "64"), "x86"),
    **dict.fromkeys(("unknown", "gnu", "v8"), ""),
    "arm": "32-bit",
    "x86": "32-bit",
}
_MONTH_NAME_FORMATS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%Y %B %d")


def parse_python(text: str) -> Version:
    match = re.fullmatch(r"(?:c?python|py|cp)?\s*={0,2}\s*(3\.\d{1,2}(?:\.\d{1,3})?)(?:\.\*)?", _plain(text), re.ASCII)
    if not match:
        squeezed = re.fullmatch(r"(?:py|cp)?3[,_]?(\d{1,2})", _plain(text))
        raise BadInput(f"{text!r} is not a Python version", fix=f"write it as 3.{squeezed[1] if squeezed else 11}")
    version = Version(match[1])
    if version.minor < 6:
        fix = (
            "did you mean 3.10? YAML and spreadsheets drop the final zero" if version.minor == 1 else "use 3.8 or later"
        )
        raise BadInput(f"Python {version} is too old", fix=fix)
    return version


def parse_driver(text: str) -> Version:
    match = re.fullmatch(r"(?:r|>=)?\s*(\d{3,4}(?:\.\d{1,3}){0,2})", _plain(text), re.ASCII)
    if match:
        return Version(match[1])
    fix = "give the Driver Version that nvidia-smi shows, such as 550 or 550.54.15"
    if re.fullmatch(r"(cuda\s*)?\d{1,2}(\.\d{1,2})?", _plain(text)):
        raise BadInput(f"{text!r} looks like a CUDA version, not a driver's", fix=fix)
    raise BadInput(f"{text!r} is not a driver version", fix=fix)


def parse_glibc(text: str) -> Version:
    match = re.fullmatch(r"(?:glibc|manylinux)?[\s_-]*2[._](\d{1,2})(?:\.\d{1,2})?", _plain(text), re.ASCII)
    if not match:
        raise BadInput(f"{text!r} is not a glibc version", fix="write it as 2.28; `ldd --version` shows a machine's")
    if int(match[1]) < 5:
        raise BadInput(f"glibc 2.{match[1]} is too old", fix=f"did you mean 2.{match[1]}0?")
    return Version(f"2.{match[1]}")


def parse_platform(text: str) -> Platform:
    """As conda, Docker, uv, `uname` or a wheel's tag names it. With no system it is Linux; a Mac is Apple silicon."""
    words = re.split(r"[-_/\s]+", re.sub(r"x86[-_]64", "amd64", _plain(text)))
    found = {_PLATFORM_WORDS.get(word, word) for word in words} - {""}
    if found in ({"mac"}, {"mac", "arm"}):
        return Platform.OSX_ARM64
    if found in ({"arm"}, {"linux", "arm"}):
        return Platform.LINUX_AARCH64
    if found in ({"x86"}, {"linux", "x86"}, {"linux"}):
        return Platform.LINUX_64
    fix = (found.isdisjoint({"mac", "win"}) and did_you_mean(text, Platform)) or f"use one of {', '.join(Platform)}"
    raise BadInput(f"{text!r} is not a platform that lockgen supports", fix=fix)


def parse_macos(text: str) -> Version:
    match = re.fullmatch(r"(?:macos\s*)?(\d\d)(?:\.\d{1,2}){0,2}", _plain(text), re.ASCII)
    if not match or int(match[1]) < 11:
        raise BadInput(f"{text!r} is not a macOS for Apple silicon", fix='write it as "14"; `sw_vers` shows a Mac\'s')
    return Version(match[1])  # Since 11, wheels tell only majors apart.


def parse_as_of(text: str) -> datetime:
    """In UTC. A day stands for its end, and a time without an offset is in UTC."""
    plain = text.strip()
    try:
        timed = re.fullmatch(
            r"(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(?:[Zz]|UTC|([+-]\d\d):?(\d\d))?", plain
        )
        if timed:
            offset = f"{timed[4]}:{timed[5]}" if timed[4] else "Z"
            moment: datetime = tomli.loads(f"at = {timed[1]}T{timed[2]}{timed[3] or ':00'}{offset}")["at"]
            return moment.astimezone(timezone.utc)
        return datetime.combine(_parse_day(plain), time.max, timezone.utc)
    except (ValueError, OverflowError):
        raise BadInput(f"{text!r} is not a date", fix="write it as 2025-02-27 or 2025-02-27T12:00:00Z") from None


def as_of_value(moment: datetime) -> date | datetime:
    """The shortest TOML value that `parse_as_of` reads back as this moment."""
    moment = moment.astimezone(timezone.utc)
    return moment.date() if moment.time() == time.max else moment


def _parse_day(text: str) -> date:
    if match := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", text) or re.fullmatch(r"(20\d\d)(\d\d)(\d\d)", text):
        return date(*map(int, match.groups()))
    if match := re.fullmatch(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})", text):
        first, second, year = map(int, match.groups())
        if first != second and 0 < first <= 12 and 0 < second <= 12:
            raise BadInput(
                f"the date {text!r} is ambiguous: either number could be the month",
                fix=f"write {date(year, first, second)} or {date(year, second, first)}",
            )
        return date(year, min(first, second), max(first, second))
    words = re.sub(r"[-,.\s]+", " ", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    for spelling in _MONTH_NAME_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(words, spelling).date()
    raise ValueError(text)


def once_each(wanted: Iterable[Wanted]) -> tuple[Wanted, ...]:
    """A repeat changes nothing, and does not count towards the limit."""
    different = tuple(dict.fromkeys(wanted))
    if len(different) > MAX_REQUIREMENTS:
        raise BadInput(f"{len(different):,} different requirements are over the limit of {MAX_REQUIREMENTS:,}")
    return different


def parse_wanted(text: str) -> Wanted:
    """A PEP 508 requirement, a git or archive URL, "./path[extras]" or "-e ./path"."""
    if len(text) > MAX_REQUIREMENT_LENGTH:
        raise BadInput(f"a requirement is longer than {MAX_REQUIREMENT_LENGTH} characters")
    plain = text.replace("\t", " ").replace("\xa0", " ").strip()
    if not plain.isprintable():
        raise BadInput(f"{public_text(text)!r} holds a line break or an invisible character")
    editable = re.match(r"(?:-e|--editable)(?:\s+|=|(?=[./]))(.+)", plain)
    body = editable[1].strip("\"'") if editable else plain
    if body.startswith("-"):
        raise BadInput(
            f"{public_text(plain)!r} is an installer's option, not a requirement",
            fix="list packages only; `lockgen import FILE NAME` reads a requirements file with its options",
        )
    if re.match(r"[A-Za-z][A-Za-z0-9+]*://", body):
        return _from_url(body, editable=bool(editable))
    if named := re.fullmatch(r"[\w.-]+\s*(\[[^\]]*\])?\s*@\s*([./].*)", body):
        return _from_path(named[2] + (named[1] or ""), editable=bool(editable))
    is_file = re.sub(r"\[.*\]$", "", body).endswith(_ARCHIVES) and "://" not in body
    if body.startswith((".", "/", "~/")) or is_file or re.match(r"[\w.-]+/", body) or (editable and "://" not in body):
        return _from_path(body, editable=bool(editable))
    return parse_requirement(body)


def parse_requirement(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except (InvalidRequirement, RecursionError) as error:
        shown = public_text(text)
        cause = public_text(str(error).partition("\n")[0])
        raise BadInput(f"{shown!r} is not a requirement: {cause}", fix=_requirement_fix(shown)) from None
    if requirement.url is not None:
        _check_url(requirement.url)
    return requirement


def canonical(wanted: Wanted) -> str:
    """One text for all spellings of a requirement, with no credential in it."""
    if not isinstance(wanted, Requirement):
        return public_text(str(wanted))
    text: str = canonicalize_name(wanted.name)
    if wanted.extras:
        text += f"[{','.join(sorted(map(canonicalize_name, wanted.extras)))}]"
    text += f" @ {public_text(wanted.url)}" if wanted.url else str(wanted.specifier)
    return f"{text} ; {wanted.marker}" if wanted.marker else text


def public_wanted(wanted: Wanted) -> Wanted:
    """As it may be written into a spec."""
    text = without_secrets(str(wanted))
    return wanted if text == str(wanted) else parse_wanted(text)


def logins_in(wanted: Iterable[Wanted]) -> dict[str, str]:
    """The URLs that hold a secret, by what a spec gets in their place."""
    urls = (each.url for each in wanted if not isinstance(each, LocalRequirement) and each.url)
    return {without_secrets(url): url for url in urls if without_secrets(url) != url}


def secret_left_out(where: str, file: str | None = None, line: int | None = None) -> Problem:
    fix = "put the host's login in ~/.netrc (machine HOST login USER password TOKEN); keep other secrets in variables"
    return Problem.plain(
        Code.SECRET, f"the secret in {redact(where)} is not written to the spec", "warning", None, fix, file, line
    )


def _plain(text: str) -> str:
    return text.strip().lower()


def _requirement_fix(text: str) -> str:
    if match := re.fullmatch(r"([\w.-]+)(?:\s*=\s*|\s+|@)v?(\d[\w.*+]*)", text):
        return f"did you mean {match[1]}=={match[2]}?"
    if match := re.fullmatch(r"git@([\w.-]+):(.+)", text):
        return f"did you mean git+ssh://git@{match[1]}/{match[2]}?"
    if re.search(r"[\w\]][ ,]+[A-Za-z]", text) and ";" not in text:
        return "give each requirement as a string of its own"
    return 'write it as "name", "name==1.2", "name @ URL" or "./path"'


def _check_url(url: str) -> None:
    if not safe.is_url(url):
        raise BadInput(
            f"{public_text(url)!r} is not a URL that lockgen can fetch",
            fix="use https://, file:// or git+https://, with spaces written as %20",
        )


def _from_url(url: str, *, editable: bool) -> Wanted:
    if url.startswith("file://"):
        return _from_path(unquote(url.removeprefix("file://").removeprefix("localhost")), editable=editable)
    _check_url(url)
    egg = parse_qs(urlsplit(url).fragment).get("egg")
    if not egg:
        return UrlRequirement(url)
    base, _, fragment = url.partition("#")
    rest = "&".join(part for part in fragment.split("&") if not part.startswith("egg="))
    return parse_requirement(f"{egg[0]} @ {base}" + (f"#{rest}" if rest else ""))


def _from_path(text: str, *, editable: bool) -> LocalRequirement:
    match = re.fullmatch(r"(.+?)\[([\w.,\s-]*)\]", text)
    path = (match[1] if match else text).strip()
    if path.startswith("~"):
        raise BadInput(f"{path!r} depends on who reads the spec", fix="give the path from the spec's folder")
    if editable and path.endswith(_ARCHIVES):
        raise BadInput(f"{path!r} is an archive, and only a folder can be editable", fix="drop the -e")
    extras = {canonicalize_name(extra) for extra in match[2].replace(",", " ").split()} if match else set()
    return LocalRequirement(safe.normal_path(path), tuple(sorted(extras)), editable)
