"""A conflict deep below one requirement must not have every other requirement's releases tried."""

from lockgen import api
from lockgen.solver.search import resolve

H100 = api.Target(python="3.11", glibc="2.35", gpus=["H100"], driver="550")


def test_bystanders_are_not_walked_through(world, index, monkeypatch):
    bystanders = [f"tool{number}" for number in range(4)]
    for name in bystanders:
        for version in range(1, 7):
            index.add(name, str(version))
    for version in "12":
        index.add("proto", version)
        index.add("logger", version, [f"proto=={version}"])
    index.add("exporter", "1", ["transport"])
    index.add("transport", "1", ["schema"])
    index.add("schema", "1", ["proto<2"])
    index.add("engine", "1", ["exporter"])
    finder_init = resolve.CandidateFinder.__init__

    def following_all(finder, *arguments):
        finder_init(finder, *arguments)
        finder.followed |= {"proto", "exporter", "transport", "schema"}

    monkeypatch.setattr(resolve.CandidateFinder, "__init__", following_all)
    monkeypatch.setattr(resolve, "MAX_ROUNDS", 100)
    result = api.solve(["engine", "logger", *bystanders], H100, import_check=False)
    assert result.ok, result.findings
    assert [result.packages[name].version for name in ("logger", *bystanders)] == ["1", *"6666"]
