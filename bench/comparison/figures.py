"""A JSON file of measurements that is saved after each one, so that a comparison can stop and go on."""

import json
from pathlib import Path
from typing import Any

from comparison.runner import ProgramError


class Figures:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.recipes: dict[str, dict[str, Any]] = json.loads(path.read_text()) if path.exists() else {}
        except ValueError as error:
            raise ProgramError(f"{path} is not a comparison's JSON: {error}") from None

    def of(self, recipe: str, settings: dict[str, object]) -> dict[str, Any]:
        """What is known of a recipe. Figures that were taken in different settings must not mix."""
        known = self.recipes.setdefault(recipe, {"settings": settings, "runs": []})
        if changed := [key for key, value in settings.items() if known["settings"].get(key) != value]:
            raise ProgramError(
                f"{self.path} has runs of {recipe} with another {changed[0]}; move it away, or choose another --out"
            )
        return known

    def save(self) -> None:
        partial = self.path.with_suffix(".partial")
        partial.write_text(json.dumps(self.recipes, indent=1) + "\n")
        partial.replace(self.path)
