"""A curator's way to the Hugging Face hub and back: `jitmem push`, `jitmem pull` and `push_to_hub`."""

import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, errors

from jitmem.errors import InputError, JitmemError, Outage
from jitmem.models.card import CARD_FILE
from jitmem.support.files import write_json
from jitmem.support.terminal import log
from jitmem.train.local_paths import is_path
from jitmem.train.publishing import (
    ADAPTER_CONFIG,
    BASE,
    BASE_KEY,
    card_in,
    curator_folder,
    files_to_publish,
    is_curators_file,
    read_config,
)

_MISTAKES = (400, 401, 403, 404)
_CHECK_THE_NAME = "Check the name, which has the form USER/NAME, and that HF_TOKEN gives access to it."
_CHECK_THE_SETTINGS = "Check train.trl.hub_model_id and HF_TOKEN."


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def _reaching_the_hub(purpose: str, advice: str = _CHECK_THE_NAME) -> Iterator[None]:
    try:
        yield
    except JitmemError:
        raise
    except Exception as error:  # The hub's client and its transports each raise their own.
        problem = f"Cannot {purpose}: {_first_line(error)}"
        is_refusal = isinstance(error, errors.HfHubHTTPError) and error.response.status_code in _MISTAKES
        if is_refusal or isinstance(error, errors.HFValidationError):
            raise InputError(f"{problem}\n{advice}") from None
        raise Outage(f"{problem}\nCheck the connection, and run the same command again.") from None


def _replace_curator(
    api: HfApi, name: str, files: Mapping[str, Path | bytes], revision: str | None = None
) -> None:
    """In one commit. An earlier curator's files go, since its adapter would be loaded in this one's place."""
    stale = filter(is_curators_file, set(api.list_repo_files(name, revision=revision)) - files.keys())
    operations = [
        *(CommitOperationDelete(path) for path in sorted(stale) if not path.startswith("LICENSE")),
        *(CommitOperationAdd(path, file) for path, file in files.items()),
    ]
    api.create_commit(name, operations, revision=revision, commit_message="Upload a jitmem curator")


def push(source: Path, name: str, *, public: bool = False) -> str:
    """Upload the curator of a training run or a folder, and say where it now is."""
    folder = curator_folder(source)
    files, api = files_to_publish(folder), HfApi()
    for key, value in card_in(folder).settings["memory"].items():
        if isinstance(value, str) and is_path(value):
            log.warning("memory.%s is on this machine, and is not uploaded. Its users have to set it.", key)
    with _reaching_the_hub(f"upload {folder} to {name}"):
        url = api.create_repo(name, private=not public, exist_ok=True)
        is_private = api.model_info(url.repo_id).private
        if not (is_private or public):
            raise InputError(f"{name} is public. Add --public, or choose another name.")
        held = api.list_repo_files(url.repo_id)
        if CARD_FILE not in held and any(path.endswith((".safetensors", ".bin")) for path in held):
            raise InputError(f"{name} holds a model that is not a curator. Choose another name.")
        if is_private and public:
            log.warning("%s was private, and stays so. Change that in its settings on the hub.", name)
        _replace_curator(api, url.repo_id, files)
    return f"{url} ({'private' if is_private else 'public'})"


def pull(name: str, folder: Path, *, revision: str | None = None) -> None:
    """Download a curator into a new folder, which appears only once it is whole."""
    folder, api = folder.resolve(), HfApi()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Name a new one, or delete it first.")
    partial = folder.with_name(f".{folder.name}.partial")  # A download that was cut short goes on in it.
    with _reaching_the_hub(f"download {name}"):
        commit = api.model_info(name, revision=revision).sha
        wanted = list(filter(is_curators_file, api.list_repo_files(name, revision=commit)))
        if CARD_FILE not in wanted or not any(path.endswith(".safetensors") for path in wanted):
            raise InputError(f"{name} is not a curator: it lacks {CARD_FILE} or weights. Check the name.")
        # The card comes first, so that one of a newer format is refused before gigabytes follow it.
        api.hf_hub_download(name, CARD_FILE, revision=commit, local_dir=partial)
        card_in(partial)
        for path in wanted:
            api.hf_hub_download(name, path, revision=commit, local_dir=partial)
    shutil.rmtree(partial / ".cache", ignore_errors=True)
    for path in list(partial.rglob("*")):
        if path.is_file() and path.relative_to(partial).as_posix() not in wanted:
            path.unlink()  # From an earlier attempt, with another curator.
        elif path.name == ADAPTER_CONFIG:
            _attach_base(path, folder / path.parent.relative_to(partial))
    if folder.exists():
        folder.rmdir()
    partial.rename(folder)


def _attach_base(path: Path, adapter: Path) -> None:
    """Point the adapter at the base that came with it. `adapter` is the folder that it will be in."""
    config = read_config(path)
    if config.get(BASE_KEY) == f"./{BASE}":
        write_json(path, config | {BASE_KEY: str(adapter / BASE)})
    elif is_path(str(config.get(BASE_KEY))):
        log.warning(
            "The adapter's base is a folder of its trainer's. Set %s in %s.", BASE_KEY, adapter / path.name
        )


class Hub:
    """The repository that a run uploads to as it trains, as transformers' hub_* arguments describe it."""

    def __init__(self, trl: Mapping[str, Any]) -> None:
        self._api = HfApi(token=trl.get("hub_token"))
        self._strategy = trl.get("hub_strategy", "every_save")
        self._always = trl.get("hub_always_push", False)
        self._revision = trl.get("hub_revision")
        self._uploads: list[Future[Any]] = []
        name = trl.get("hub_model_id") or "checkpoints"
        with _during_training(f"open {name} on the hub"):
            repository = self._api.create_repo(name, private=trl.get("hub_private_repo"), exist_ok=True)
        self._name = repository.repo_id

    def push_checkpoint(self, checkpoint: Path) -> None:
        """In the background. It is skipped while the one before is still on its way."""
        busy = not all(upload.done() for upload in self._uploads)
        if self._strategy == "end" or (busy and not self._always):
            return
        upload = self._api.run_as_future(self._upload_checkpoint, checkpoint)
        upload.add_done_callback(_warn_if_failed)
        self._uploads.append(upload)

    def _upload_checkpoint(self, checkpoint: Path) -> None:
        _replace_curator(self._api, self._name, files_to_publish(checkpoint), self._revision)
        if self._strategy != "every_save":  # The other strategies ask for the state of training too.
            self._api.upload_folder(
                repo_id=self._name,
                folder_path=checkpoint,
                path_in_repo="last-checkpoint" if self._strategy == "checkpoint" else checkpoint.name,
                revision=self._revision,
                commit_message=f"Upload the curator's {checkpoint.name}",
            )

    def push_model(self, folder: Path) -> None:
        wait(self._uploads)
        with _during_training(f"upload {folder} to {self._name}"):
            _replace_curator(self._api, self._name, files_to_publish(folder), self._revision)


@contextmanager
def _during_training(purpose: str) -> Iterator[None]:
    """Any failure is an outage here, so that the run still writes its summary."""
    try:
        with _reaching_the_hub(purpose, _CHECK_THE_SETTINGS):
            yield
    except InputError as error:
        raise Outage(str(error)) from None


def _warn_if_failed(upload: Future[Any]) -> None:
    if error := upload.exception():
        log.warning("A checkpoint did not reach the hub: %s", _first_line(error))
