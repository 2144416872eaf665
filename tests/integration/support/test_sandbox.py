"""The walls and limits, tried on our own files and loopback listeners, with bounded loads."""

import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest

from jitmem.errors import InputError
from jitmem.support.sandbox import Limits, Sandbox
from tests.support.helpers import ROOT
from tests.support.sandboxes import (
    bare_python,
    needs_bubblewrap,
    processes_with,
    site_packages,
    soon,
    unique_seconds,
)

pytestmark = needs_bubblewrap


@pytest.fixture
def python(tmp_path):
    """Its venv is the project's folder itself, as after `python -m venv .`."""
    return bare_python(tmp_path / "project")


def run(python, code, **settings):
    return Sandbox(python, **settings).run(["-c", textwrap.dedent(code)], seconds=60)


def fake_bubblewrap(tmp_path, monkeypatch, body):
    program = tmp_path / "fake" / "bwrap"
    program.parent.mkdir()
    program.write_text(f"#!{sys.executable}\nimport os, sys\n{body}")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent))


def test_the_venv_works_and_the_project_around_it_is_not_there(python):
    project = python.parent.parent
    (site_packages(python) / "installed.py").write_text("answer = 42")
    private = [project / ".env", project / "bin" / "activate", ROOT / "README.md", Path("/etc/shadow")]
    (project / ".env").write_text("KEY=1")
    names = list(map(str, private))
    code = f"import installed, os; print(installed.answer, list(filter(os.path.exists, {names})))"
    assert run(python, code).output == "42 []\n"


@pytest.mark.parametrize("name", ["data/tasks.jsonl", "data"])
def test_a_hidden_path_among_the_interpreters_files_cannot_be_read(python, name):
    tasks = site_packages(python) / "data" / "tasks.jsonl"
    tasks.parent.mkdir()
    tasks.write_text("solutions")
    code = f"print(open('{tasks}').read())"
    assert run(python, code).output == "solutions\n"
    assert "solutions" not in run(python, code, hidden=[site_packages(python) / name]).output


def test_only_the_scratch_folders_can_be_written_and_the_host_sees_nothing(python, tmp_path):
    data = tmp_path / "data"
    (data / "out").mkdir(parents=True)
    data.chmod(0o777)
    folders = [
        *map(str, (data, data / "out", site_packages(python))),
        "/",
        "/dev",
        "/etc",
        "/usr/lib",
        "/tmp",
    ]
    code = f"""
        import os
        print([folder for folder in {folders} if os.access(folder, os.W_OK)])
        open("{data}/out/result", "w").close()
    """
    assert run(python, code, readable=[data], scratch=[data / "out"]).output == f"['{data}/out', '/tmp']\n"
    assert list((data / "out").iterdir()) == []


@pytest.mark.parametrize("walls", [True, False])
def test_none_of_our_environment_goes_in(python, monkeypatch, walls):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    output = run(python, "import os; print(os.environ)", walls=walls, environment={"GIVEN": "yes"}).output
    assert "'GIVEN': 'yes'" in output
    assert "sk-made-up" not in output


@pytest.mark.parametrize(("walls", "reached"), [(True, False), (False, True)])
def test_our_listener_is_out_of_reach(python, walls, reached):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; print(socket.socket().connect_ex({listener.getsockname()}) == 0)"
        assert run(python, code, walls=walls).output == f"{reached}\n"


def test_it_is_not_root_and_has_no_rights(python):
    output = run(python, "import os; print(os.getuid(), open('/proc/self/status').read())").output
    assert output.split()[0] != "0"
    assert "CapPrm:\t0000000000000000" in output


def test_processes_are_limited_even_when_root_starts_it(python):
    code = """
        import os, time
        for count in range(100):
            try:
                if os.fork() == 0:
                    time.sleep(60)
                    os._exit(0)
            except BlockingIOError:
                break
        print(count)
    """
    assert 15 <= int(run(python, code, limits=Limits(processes=20)).output) < 20


@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm"])
def test_many_small_files_cannot_pass_the_limit_on_disk(python, folder):
    code = f"import pathlib\nfor n in range(20): pathlib.Path('{folder}', str(n)).write_bytes(bytes(2**20))"
    assert "No space left" in run(python, code, limits=Limits(disk_mb=4)).output


@pytest.mark.parametrize("walls", [True, False])
def test_memory_is_limited(python, walls):
    assert (
        "MemoryError"
        in run(python, "bytearray(200 * 2**20)", walls=walls, limits=Limits(memory_mb=100)).output
    )


def test_cpu_time_is_limited(python):
    code = "import time\nwhile time.process_time() < 5: pass"
    assert run(python, code, limits=Limits(cpu_seconds=1)).status == 128 + signal.SIGKILL


def test_only_the_end_of_the_output_is_kept(python):
    output = run(python, "print('x' * 10**7, 'end')").output
    assert output.endswith("x end\n")
    assert len(output) < 10**6


def test_a_program_out_of_time_ends_with_what_it_started(python):
    seconds = unique_seconds()
    code = f"import subprocess; subprocess.run(['sleep', '{seconds}'], start_new_session=True)"
    assert Sandbox(python).run(["-c", code], seconds=1).status is None
    assert soon(lambda: not processes_with(seconds))


def test_it_outlives_the_thread_that_started_it(python):
    ours, theirs = socket.socketpair()
    started = []

    def start():
        code = f"import os; os.write({theirs.fileno()}, b'.'); os.read({theirs.fileno()}, 1)"
        started.append(Sandbox(python).start(["-c", code], pass_fds=[theirs.fileno()]))
        theirs.close()
        ours.recv(1)

    thread = threading.Thread(target=start)
    thread.start()
    thread.join()
    with ours:
        assert started[0].wait(0.3) is None
    assert started[0].wait(30) == 0


@pytest.mark.parametrize("walls", [True, False])
def test_it_dies_with_its_parent(python, walls, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    seconds = unique_seconds()
    parent = f"""
        from pathlib import Path
        from jitmem.support.sandbox import Sandbox
        code = "import os; os.execlp('sleep', 'sleep', '{seconds}')"
        Sandbox(Path("{python}"), walls={walls}).run(["-c", code], seconds=60)
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(parent)], cwd=ROOT) as process:
        assert soon(lambda: processes_with(seconds))
        process.kill()
    assert soon(lambda: not processes_with(seconds))


def test_the_probe_accepts_this_interpreter():
    assert Sandbox(Path(sys.executable)).probe() is None


def test_with_no_bubblewrap_the_probe_names_both_ways_on(python, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match=r"(?s)apt install bubblewrap.*env\.options\.sandbox=none"):
        Sandbox(python).probe()


def test_the_probe_repeats_why_bubblewrap_refused(python, tmp_path, monkeypatch):
    fake_bubblewrap(tmp_path, monkeypatch, "sys.exit('bwrap: No permissions to create new namespace')")
    with pytest.raises(InputError, match=r"(?s)No permissions to create.*user namespaces"):
        Sandbox(python).probe()


@pytest.mark.parametrize(
    ("hole", "breach"),
    [(["--share-net"], "connect to a port"), (["--ro-bind", "OURS", "OURS"], "see a file")],
)
def test_the_probe_finds_a_hole(python, tmp_path, monkeypatch, hole, breach):
    ours = tmp_path / "ours"
    ours.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(ours))
    hole = [word.replace("OURS", str(ours)) for word in hole]
    real = shutil.which("bwrap")
    body = f"at = sys.argv.index('--remount-ro'); os.execv('{real}', sys.argv[:at] + {hole} + sys.argv[at:])"
    fake_bubblewrap(tmp_path, monkeypatch, body)
    with pytest.raises(InputError, match=breach):
        Sandbox(python).probe()


@pytest.mark.parametrize("walls", [True, False])
def test_a_wrong_interpreter_is_named(tmp_path, walls):
    with pytest.raises(InputError, match=r"no-python.*Check its path"):
        Sandbox(tmp_path / "no-python", walls=walls).probe()
