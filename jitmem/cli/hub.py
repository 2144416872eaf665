"""The commands that take a curator to the Hugging Face hub and back: push and pull."""

from pathlib import Path
from typing import Annotated

import typer

from jitmem.cli.reporting import reported
from jitmem.support.extras import require
from jitmem.support.terminal import printable

Repository = Annotated[str, typer.Argument(help="USER/NAME on the Hugging Face hub.")]


def push(
    run: Annotated[Path, typer.Argument(help="A training run, or its best/, an adapter or a checkpoint.")],
    repository: Repository,
    public: Annotated[bool, typer.Option("--public", help="Let everyone see it.")] = False,
) -> None:
    """Upload a trained curator to a private repository on the hub. The token comes from HF_TOKEN."""
    with reported():
        require("local", "huggingface_hub", purpose="jitmem push")
        from jitmem.train import hub

        print(printable(f"The curator is at {hub.push(run.expanduser(), repository, public=public)}"))


def pull(
    repository: Repository,
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    revision: Annotated[str | None, typer.Option(help="A branch, tag or commit. Unset, the latest.")] = None,
) -> None:
    """Download a curator from the hub. Afterwards, use it as curator.model=hf:FOLDER."""
    with reported():
        require("local", "huggingface_hub", purpose="jitmem pull")
        from jitmem.train import hub

        hub.pull(repository, folder.expanduser(), revision=revision)
        print(printable(f"Use it as curator.model=hf:{folder}"))
        if (folder.expanduser() / "adapter").is_dir():
            print(printable(f"In 16 bits, as on a GPU, use curator.model=hf:{folder / 'adapter'}"))
