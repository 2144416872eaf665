"""The real environment takes minutes to build, so these tests build none."""

import hashlib
import io
import tarfile
import zipfile

import pytest

from jitmem.envs.bigcodebench import environment, nltk_data
from jitmem.errors import InputError, Outage

FILES = (
    "corpora/stopwords/english",
    "corpora/words.xml",
    "corpora/wordnet/index",
    "sentiment/vader_lexicon/vader_lexicon.txt",
    "taggers/averaged_perceptron_tagger/averaged_perceptron_tagger.pickle",
)


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A small one on a mirror, in the layout of conda-forge's."""
    path = tmp_path / "mirror" / nltk_data._ARCHIVE
    path.parent.mkdir(parents=True)
    with tarfile.open(path, "w:bz2") as tar:
        for name in FILES:
            tar.addfile(tarfile.TarInfo(f"lib/nltk_data/{name}"), io.BytesIO())
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", (tmp_path / "mirror").as_uri())
    monkeypatch.setattr(nltk_data, "_BYTES", path.stat().st_size)
    monkeypatch.setattr(nltk_data, "_SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    return path


def test_only_what_the_tasks_use_is_kept_of_nltks_data(archive, tmp_path):
    folder = nltk_data.get(tmp_path / "nltk_data")
    kept = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert kept == {FILES[0], *FILES[3:], "sentiment/vader_lexicon.zip"}
    with zipfile.ZipFile(folder / "sentiment/vader_lexicon.zip") as lexicon:
        assert "vader_lexicon/vader_lexicon.txt" in lexicon.namelist()
    assert not (tmp_path / "nltk_data.tar.bz2").exists()


def test_another_archive_is_refused_and_the_next_try_starts_afresh(archive, tmp_path):
    right = archive.read_bytes()
    archive.write_bytes(right[::-1])
    with pytest.raises(InputError, match="expected content"):
        nltk_data.get(tmp_path / "nltk_data")
    archive.write_bytes(right)
    assert (nltk_data.get(tmp_path / "nltk_data") / FILES[0]).exists()


def test_a_failed_download_names_its_cause_and_another_way(archive, tmp_path):
    archive.unlink()
    with pytest.raises(Outage, match=r"No such file.*python -m nltk\.downloader"):
        nltk_data.get(tmp_path / "nltk_data")


def test_only_a_finished_environment_counts_and_the_one_with_tensorflow_comes_first(tmp_path):
    found = []
    for full in (False, True):
        built = environment._environment(tmp_path, full=full)
        built.python.parent.mkdir(parents=True)
        built.python.touch()
        found.append(environment.built_python(tmp_path))
        (built.folder / built.stamp).touch()
    assert found == [None, tmp_path / "python/bin/python"]
    assert environment.build(tmp_path) == tmp_path / "python-full/bin/python"


def test_each_package_has_one_exact_pin():
    pins = environment._listed("packages.txt") + environment._listed("tensorflow.txt")
    assert len(dict(pin.split("==") for pin in pins)) == len(pins)
