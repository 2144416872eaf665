"""Through real uv and pip, with made-up packages from an index on loopback."""

import io
import os
import signal
import subprocess
import sys
import sysconfig
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from jitmem.envs.appworld.installing import download
from jitmem.errors import InputError
from jitmem.support.installers import run_installer
from jitmem.support.interpreters import Environment
from jitmem.support.processes import free_ports
from tests.support.helpers import ROOT, wait_for

pytest.importorskip("uv")
OURS = "{}.{}".format(*sys.version_info)
RARE = "3.8"
# What setuptools says when it finds no compiler.
COMPILING = """
import sys
def build_wheel(*arguments, **options):
    sys.exit("error: command 'gcc' failed: No such file or directory")
"""


def write_wheel(index, name, version, platform="any"):
    (index / name).mkdir(exist_ok=True)
    with zipfile.ZipFile(index / name / f"{name}-{version}-py3-none-{platform}.whl", "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{name}.py", f"print({version!r})")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")


def write_source(index, name):
    project = f'[project]\nname="{name}"\nversion="1"\n'
    system = '[build-system]\nrequires=[]\nbuild-backend="backend"\nbackend-path=["."]\n'
    (index / name).mkdir()
    with tarfile.open(index / name / f"{name}-1.tar.gz", "w:gz") as tar:
        for file, text in {"pyproject.toml": project + system, "backend.py": COMPILING}.items():
            member = tarfile.TarInfo(f"{name}-1/{file}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    write_wheel(folder, "otter", "1")
    write_wheel(folder, "otter", "2")
    write_wheel(folder, "heron", "1", platform="win32")
    write_source(folder, "lynx")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


@pytest.fixture
def environment(index, tmp_path, monkeypatch):
    """The installers see none of the developer's settings, and PATH holds no conda and no other Python."""
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_", "JITMEM_PYTHON"))]:
        monkeypatch.delenv(name)
    (tmp_path / "bin").mkdir()
    variables = {
        "PATH": tmp_path / "bin",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": index,
        "PIP_RETRIES": 1,
        "UV_NO_CONFIG": 1,
        "UV_CACHE_DIR": tmp_path / "cache",
        "UV_DEFAULT_INDEX": index,
        "UV_HTTP_RETRIES": 0,
        "UV_PYTHON_INSTALL_DIR": tmp_path / "managed",
        "UV_PYTHON_INSTALL_MIRROR": index,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    return Environment("Zoo", tmp_path / "new folder/venv", "ready", (OURS,), ("otter==1",))


@pytest.fixture
def no_uv(monkeypatch, tmp_path):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path / "bin"))


def otter_version(python):
    return subprocess.check_output([python, "-I", "-c", "import otter"], text=True).strip()


def write_program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_the_pin_is_installed_and_compiled_whatever_the_users_project_demands(environment, monkeypatch):
    Path("constraints.txt").write_text("otter==2")
    monkeypatch.setenv("UV_CONSTRAINT", str(Path("constraints.txt").absolute()))
    monkeypatch.delenv("UV_NO_CONFIG")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    Path("uv.toml").write_text('override-dependencies = ["otter==2"]')
    python = environment.build()
    assert list(environment.folder.rglob("otter.*.pyc"))
    assert otter_version(python) == "1"


@pytest.mark.slow
def test_without_uv_pip_builds_it_and_its_failures_are_told_apart(environment, no_uv, monkeypatch):
    python = environment.build()
    assert otter_version(python) == "1"
    assert "uv =" not in (environment.folder / "pyvenv.cfg").read_text()
    install = (python, "-m", "pip", "install", "heron")
    with pytest.raises(InputError, match="has no wheel of it"):
        run_installer("Installing", install, environment.folder)
    monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    with pytest.raises(InputError, match="Check the network"):
        run_installer("Installing", install, environment.folder)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"requirements": ("heron==1",)}, "no wheel for this platform"),
        ({"requirements": ("lynx==1",), "wheels_only": ("lynx",)}, "no wheel for this platform"),
        ({"requirements": ("lynx==1",)}, "a compiler or Python's headers are missing"),
        ({"requirements": ("otter==3",)}, "The package index lacks a package"),
        ({"versions": (RARE,)}, f"Zoo needs Python {RARE}, and none was found"),
    ],
)
def test_a_failure_names_its_cause_and_not_the_network(environment, changes, cause):
    environment = replace(environment, **changes)
    with pytest.raises(InputError, match=cause) as failure:
        environment.build()
    assert "Check the network" not in str(failure.value)
    assert not environment.is_built


def test_the_network_is_blamed_when_the_index_is_down(environment, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{free_ports(1)[0]}")
    with pytest.raises(InputError, match="Check the network"):
        environment.build()


@pytest.mark.parametrize(
    ("code", "ending"),
    [
        ("raise TypeError('a fault of its own')", r"a fault of its own\nThe whole output is in .*\.log\.$"),
        pytest.param(
            "open('/dev/full', 'wb', 0).write(b'x')",
            "The disk is full",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full"),
        ),
    ],
)
def test_a_cause_is_given_only_where_the_output_shows_it(code, ending, tmp_path):
    with pytest.raises(InputError, match=ending):
        run_installer("Unpacking", (sys.executable, "-c", code), tmp_path / "venv")


def test_a_folder_that_cannot_be_made_is_named(environment):
    environment.folder.parent.write_text("a file")
    with pytest.raises(InputError, match=r"Cannot set up .*new folder"):
        environment.build()


def test_a_named_python_must_run_and_fit(environment, monkeypatch):
    monkeypatch.setenv("JITMEM_PYTHON", "nowhere")
    with pytest.raises(InputError, match="JITMEM_PYTHON=nowhere is no Python that runs"):
        environment.build()
    monkeypatch.setenv("JITMEM_PYTHON", os.path.relpath(sys.executable))
    with pytest.raises(InputError, match=f"needs Python {RARE}, and JITMEM_PYTHON=.* is Python {OURS}"):
        replace(environment, versions=(RARE,)).build()
    assert otter_version(environment.build()) == "1"


def test_with_no_python_and_no_uv_the_error_offers_uv(environment, no_uv, tmp_path):
    write_program(tmp_path / f"bin/python{RARE}", "exit 127")  # As pyenv's shim of an inactive version does.
    with pytest.raises(InputError, match=r"none was found.*pip install '\.\[uv\]'"):
        replace(environment, versions=(RARE,)).build()


def test_conda_is_asked_when_uv_cannot_download(environment, tmp_path):
    """This conda is a stand-in, which hands over our own Python under the wanted name."""
    prefix = Path(f"{environment.folder}-base/conda")
    code = (
        f"import os; os.makedirs('{prefix}/bin'); os.symlink('{sys.executable}', '{prefix}/bin/python{RARE}')"
    )
    write_program(tmp_path / "bin/micromamba", f'echo "$@" > {tmp_path}/asked; {sys.executable} -c "{code}"')
    assert otter_version(replace(environment, versions=(RARE,)).build()) == "1"
    asked = (tmp_path / "asked").read_text()
    assert f"--override-channels --channel conda-forge --prefix {prefix} python={RARE}" in asked


def test_two_at_once_build_it_once(environment):
    finished = []
    with ThreadPoolExecutor(2) as pool:
        pythons = list(pool.map(environment.build, [lambda: finished.append(True)] * 2))
    assert pythons == [environment.python] * 2
    assert finished == [True]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a child with its parent")
def test_a_killed_build_takes_its_installer_along_and_the_next_one_completes(environment):
    code = f"""
from pathlib import PosixPath
from jitmem.support.interpreters import Environment, run_installer
environment = {environment!r}
stalled = [environment.python, "-c", "import time; open('started', 'w'); time.sleep(60)"]
environment.build(lambda: run_installer("Finishing", stalled, environment.folder))
"""
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, "-c", code], env=variables, stdout=subprocess.PIPE) as builder:
        wait_for(Path("started").exists, builder)
        [installer] = psutil.Process(builder.pid).children()
        builder.send_signal(signal.SIGKILL)
    if psutil.wait_procs([installer], timeout=2)[1]:
        assert installer.status() == psutil.STATUS_ZOMBIE
    assert not environment.is_built
    assert otter_version(environment.build()) == "1"


def test_an_appworld_that_the_first_release_set_up_is_kept(environment, tmp_path):
    for folder in ("jitmem-venv/bin", "data/tasks/one"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "jitmem-venv/bin/python").write_text("as it was")
    (tmp_path / "jitmem-venv/0.1.3.post1").touch()
    assert "with 1 tasks" in download(tmp_path)
    assert (tmp_path / "jitmem-venv/bin/python").read_text() == "as it was"
