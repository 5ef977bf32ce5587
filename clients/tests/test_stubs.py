from clients.tests.install import copy_clone, shell

GENERATED = {"go": "gen", "python": "src/penstock/v1", "typescript": "src/gen"}


def stubs(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "__init__.py")
    return {path: path.read_text() for path in files}


def test_the_committed_stubs_are_what_proto_generates(language, tmp_path):
    copy_clone(language, tmp_path)
    folder = tmp_path / "clients" / language / GENERATED[language]
    committed = stubs(folder)
    for path in committed:
        path.unlink()
    shell(f"clients/generate.sh {language}", tmp_path)
    assert stubs(folder) == committed, "run clients/generate.sh"
