"""The recipes and prompts that come with jitmem. Their names in the checkout work anywhere."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_GROUPS = ("envs", "eval", "examples", "train")

RECIPES = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent
"""A wheel holds them inside the package, and a checkout beside it."""


def recipe_names() -> list[Path]:
    paths = [path for group in _GROUPS for path in (RECIPES / group).rglob("*")]
    return sorted(path.relative_to(RECIPES) for path in paths if path.is_file() and path.suffix != ".pyc")


def own_or_shipped(path: Path) -> Path:
    """The user's own file if there is one. Otherwise ours of that name, as train/alfworld.yaml."""
    path = path.expanduser()
    if path.exists() or not path.parts:
        return path
    if path.parts[0] in _GROUPS and (RECIPES / path).exists():
        return RECIPES / path
    if path.parts[:2] == ("jitmem", "prompts") and (_PACKAGE.parent / path).exists():
        return _PACKAGE.parent / path
    return path
