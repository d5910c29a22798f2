"""`create --group`, and [allow] where packages are really imported."""


def test_a_group_is_installed_on_request(world):
    world.index.add("broken", "1.0", files={"broken/__init__.py": "x = 1 / 0\n"})
    world.write_spec("alpha", more='[groups]\ndev = ["beta", "broken"]\n[allow]\nbroken = ["import-failed"]\n')
    assert world.create().json["installed"] == ["alpha"]
    world.verify()
    created = world.create("--group", "dev").json
    assert created["installed"] == ["beta", "broken"]
    assert [each["severity"] for each in created["findings"] if each["code"] == "import-failed"] == ["warning"]
    world.verify()
    assert world.create().json["removed"] == ["beta", "broken"]
    assert "did you mean dev" in world.create("--group", "dve", status=2).stdout
