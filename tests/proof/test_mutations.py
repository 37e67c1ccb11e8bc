import re

from proof.mutations import EVERY, MUTATIONS, ROOT


def test_every_promise_has_a_mutation_that_still_fits_the_source():
    assert list(MUTATIONS) == re.findall(r"^\*\*([A-Z]\d)\.", (ROOT / "docs/contract.md").read_text(), re.M)
    found = {name: (ROOT / "src/midturn" / file).read_text().count(old) for name, (file, old, *_) in EVERY.items()}
    assert {name: count for name, count in found.items() if count != 1} == {}
