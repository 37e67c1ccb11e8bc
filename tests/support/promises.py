"""A test that holds promises of the contract starts its docstring with their ids."""

import re


def promises_of(docstring):
    return re.match(r"(?:[A-Z]\d\b(?:, )?)*", docstring or "")[0].replace(",", " ").split()
