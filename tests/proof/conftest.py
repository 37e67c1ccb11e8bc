import itertools
import os
import shutil

import pytest


@pytest.fixture
def new_folder(tmp_path):
    """Makes an empty folder to work in, with these files."""
    numbers = itertools.count()

    def new_folder(files=()):
        (folder := tmp_path.resolve() / f"project{next(numbers)}").mkdir()
        for name, text in dict(files).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        return folder

    return new_folder


@pytest.fixture
def network(bubblewrap, server, monkeypatch):
    """The model server as the user's proxy, so that it is every host. Its `lookups` are the addresses asked for."""
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return server
