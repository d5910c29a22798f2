"""Little packages whose Python code needs names from one another."""


def publish(index, name, releases, requires=(), **options):
    """`releases` maps each version, oldest first, to its `__init__.py` or to (that, its upload date)."""
    for number, (version, source) in enumerate(releases.items()):
        source, uploaded = source if isinstance(source, tuple) else (source, f"{2000 + number}-01-01")
        files = {f"{name.replace('-', '_')}/__init__.py": source}
        index.add(name, version, requires, uploaded=uploaded, files=files, **options)


def publish_hub(index):
    """`fetch` goes in 6.0, and `stream` comes in 8.0."""
    sources = {
        f"{n}.0": "def fetch(): ...\n" if n < 6 else "" if n < 8 else "def stream(): ...\n" for n in range(1, 11)
    }
    publish(index, "hub", sources)
