"""Finds the twin's fastest settings."""

from collections.abc import Callable, Sequence

TUNINGS = ("channels-last", "fused", "pages", "workers", "compile")
USUAL = ["channels-last", "fused", "pages"]


def named(given: Sequence[tuple[str, list[str]]], recipe: str, precision: str) -> list[str] | None:
    """The narrowest --tuned that applies."""
    scopes = dict(given)
    return scopes.get(f"{recipe}:{precision}") or scopes.get(recipe) or scopes.get("")


def best(to_try: Sequence[str], rate_of: Callable[[list[str]], float]) -> list[str]:
    """From the usual ones, it switches each of `to_try` in turn, and keeps the change if it gains."""
    winner, winning_rate = USUAL, rate_of(USUAL)
    for switched in to_try:
        candidate = [tuning for tuning in TUNINGS if (tuning in winner) != (tuning == switched)]
        if candidate and (rate := rate_of(candidate)) > winning_rate:
            winner, winning_rate = candidate, rate
    return winner
