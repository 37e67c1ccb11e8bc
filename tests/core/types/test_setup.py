from midturn.core.types.setup import Setup


def test_printing_a_setup_shows_no_key(tmp_path):
    key = "made-up-key-0123456789"
    setup = Setup(model=None, find_model=None, store=None, folder=tmp_path, system="Test.", keys=[key])
    assert key not in f"{setup} {setup!r}"
