"""Printing figures, and noting those that miss their bound."""

import math

missed = []


def show(label, value, unit, at_most=None):
    verdict = "" if at_most is None else f"{'ok' if value <= at_most else 'MISSED'} (at most {at_most:,.4g})"
    if verdict.startswith("MISSED"):
        missed.append(label)
    print(f"  {label:<58}{value:>10,.{0 if isinstance(value, int) else 2}f} {unit:<3} {verdict}", flush=True)


def p99(values):
    return sorted(values)[math.ceil(len(values) * 0.99) - 1]
