import os

import pytest

MODEL_VARIABLES = ("OPENAI_", "ANTHROPIC_", "DEEPSEEK_", "OPENROUTER_", "GEMINI_", "MODEL")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test has a MIDTURN_HOME and a HOME of its own, and sees none of the developer's models."""
    for name in os.environ:
        if name.startswith((*MODEL_VARIABLES, "XDG_", "SSH_")):
            monkeypatch.delenv(name)
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("MIDTURN_HOME", str(path))
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("user")))
    return path
