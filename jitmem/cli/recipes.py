"""`jitmem recipes`: the YAML files that come with jitmem."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from jitmem.cli.reporting import reported
from jitmem.support.shipped import RECIPES, recipe_names
from jitmem.support.terminal import log


def recipes(
    folder: Annotated[
        Path | None, typer.Argument(help="Copy them here, to edit. No file is replaced.")
    ] = None,
) -> None:
    """List the recipes and examples that come with jitmem. Commands find the recipes by these names."""
    with reported():
        for name in recipe_names():
            if folder is None:
                print(name)
            elif (copy := folder.expanduser() / name).exists():
                log.info("Kept %s, which was there already.", copy)
            else:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(RECIPES / name, copy)
