"""Whatever is typed as an index, or served as its page, gives files or a LockgenError."""

import json
from contextlib import suppress
from itertools import count

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from packaging.version import Version

from lockgen.formats.index_tables import indexes_from_flags
from lockgen.indexes.releases import releases_for
from lockgen.model.errors import LockgenError
from lockgen.model.target import Target

QUICK = settings(max_examples=25, suppress_health_check=list(HealthCheck))
TARGET = Target(Version("3.11"), glibc=Version("2.35"))
NUMBERS = count()
NOISE = st.text("/:@?#%[]=&+-. \\\n\0é1a", max_size=5)
WHEEL = "a-1+cu124torch2.5-cp311-cp311-linux_x86_64.whl"
LINKS = st.builds(
    "{}{}{}{}".format,
    st.sampled_from(["", "http://", "http://127.0.0.1", "//", "cu121/torch2.1/"]),
    NOISE,
    st.sampled_from([f"/{WHEEL}", "/a-1.tar.gz", "/a-1-x-py3-none-any.whl", ".whl"]),
    st.just("") | NOISE,
)


def read_all(session, indexes):
    for index in indexes:
        with suppress(LockgenError):
            files = session.source(index.index).files("a")
            releases_for(files, TARGET)
            for file in files:
                session.catalogue.spellings.of(file)
                assert (file.name, file.artifact.filename) == ("a", file.filename)
                session.http.permits(file.url)


@QUICK
@given(LINKS, NOISE, st.sampled_from(["html", "json", "md"]))
@example(f"http://[/{WHEEL}", "", "html")
def test_a_damaged_page(session, corp, link, noise, kind):
    row = {"filename": link.rpartition("/")[2], "url": link, "requires-python": noise, "upload-time": noise}
    page = {
        "html": f'<a href="{link}" data-requires-python="{noise}" data-size="{noise}">a</a>',
        "json": json.dumps({"files": [row]}),
        "md": f"[a]({link})",
    }[kind].encode()
    root = f"/{next(NUMBERS)}"
    corp.put(f"{root}/a/", page)
    read_all(session, indexes_from_flags([corp.root + root], [corp.put(f"{root}.{kind}", page)]))


@QUICK
@given(st.sampled_from(["{}/", "name={}/", "file:///absent", "./absent"]), NOISE)
def test_a_mistyped_location(session, corp, start, noise):
    text = start.format(corp.root) + noise
    with suppress(LockgenError):
        read_all(session, indexes_from_flags([text], [text]))
