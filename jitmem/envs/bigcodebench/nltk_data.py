"""The data that BigCodeBench's tasks would download through NLTK, which they cannot do in the sandbox."""

import os
import shutil
import tarfile
from pathlib import Path

from jitmem.errors import InputError, Outage
from jitmem.support.downloads import fetch
from jitmem.support.hashing import sha256
from jitmem.support.installers import locked
from jitmem.support.terminal import log

# conda-forge's copy, since NLTK's own files change under their names. It is the same for every platform.
_ARCHIVE = "conda-forge/linux-64/nltk_data-2022.05.27-ha770c72_0.tar.bz2"
_BYTES = 495_905_255
_SHA256 = "d29646b53ef23631c7ce77058ef4523531b31b307e960c5225a4af2c0690ef3e"
_INSIDE = "lib/nltk_data/"
_VADER = "sentiment/vader_lexicon"
_WANTED = (
    "corpora/stopwords",
    "corpora/words",
    "taggers/averaged_perceptron_tagger",
    "tokenizers/punkt",
    _VADER,
)


def _download(archive: Path, folder: Path) -> None:
    server = os.environ.get("CONDA_CHANNEL_ALIAS") or "https://conda.anaconda.org"
    url = f"{server.rstrip('/')}/{_ARCHIVE}"
    if not archive.exists() or archive.stat().st_size != _BYTES:
        try:
            fetch(url, archive, limit=_BYTES)
        except Outage as outage:
            names = " ".join(Path(name).name for name in _WANTED)
            raise Outage(
                f"Could not download NLTK's data from {url}: {outage.__context__}. Try again, name a mirror "
                f"in CONDA_CHANNEL_ALIAS, or get it with: python -m nltk.downloader -d {folder} {names}"
            ) from None
    if sha256(archive) != _SHA256:
        archive.unlink()
        raise InputError(f"{url} did not have the expected content. Run the same command again.")


def _unpack(archive: Path, folder: Path) -> None:
    prefixes = tuple(f"{_INSIDE}{name}/" for name in _WANTED)
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.name.startswith(prefixes) and (content := tar.extractfile(member)):
                path = folder / member.name.removeprefix(_INSIDE)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.read())
    lexicon = folder / _VADER  # NLTK reads this one only from a zip file.
    shutil.make_archive(str(lexicon), "zip", lexicon.parent, lexicon.name)


def get(folder: Path) -> Path:
    """Fill `folder` with the corpora and models that the tasks use, unless it is there already."""
    with locked(folder):
        if not folder.is_dir():
            archive, partial = Path(f"{folder}.tar.bz2"), Path(f"{folder}.partial")
            _download(archive, folder)
            log.info("Unpacking NLTK's data. This takes a few minutes.")
            _unpack(archive, partial)
            partial.rename(folder)
            archive.unlink()
    return folder
