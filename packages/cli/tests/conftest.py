import os

import pytest


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith("AGENTEXPERIENCE_") or name.endswith("_ENVIRONMENT"):
            monkeypatch.delenv(name)
