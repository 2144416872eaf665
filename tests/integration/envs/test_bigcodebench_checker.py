"""The checker, on small programs of our own and on real answers."""

import asyncio
import json
import lzma
import os
import platform
import random
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from jitmem.envs.bigcodebench.checking import Checker, CheckLimits, MissingPackage, names_network
from jitmem.errors import Outage
from tests.support.coding import REAL_DATA, needs_real_data
from tests.support.sandboxes import (
    bare_python,
    needs_bubblewrap,
    processes_with,
    site_packages,
    soon,
    unique_seconds,
)

pytestmark = needs_bubblewrap
TEST = """
import unittest
class TestCases(unittest.TestCase):
    def test_true(self):
        self.assertIs(task_func(), True)
"""
LIBRARIES = {
    "sheets.py": "def save():\n    import openpyxl",
    "plots.py": "try:\n    import statsmodels\nexcept ImportError:\n    pass",
    "maps.py": "import shapely",
}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    python = bare_python(tmp_path_factory.mktemp("python") / "venv")
    for name, text in LIBRARIES.items():
        (site_packages(python) / name).write_text(text)
    (site_packages(python) / "Some_Sheets-1.2.dist-info").mkdir()
    (site_packages(python) / "Some_Sheets-1.2.dist-info/METADATA").write_text(
        "Name: Some_Sheets\nVersion: 1.2"
    )
    return python


@pytest.fixture(scope="module")
def checker(python):
    with closing(Checker(python, workers=2)) as checker:
        yield checker


@pytest.fixture(scope="module", params=["sandbox", "none"])
def strict(python, request):
    limits = CheckLimits(seconds=0.8, memory_mb=100, processes=20, disk_mb=4)
    with closing(Checker(python, sandbox=request.param == "sandbox", limits=limits)) as checker:
        yield checker


def function(body):
    return "def task_func():\n" + textwrap.indent(textwrap.dedent(body), "    ")


def check(checker, body, test=TEST):
    return asyncio.run(checker.check(function(body), textwrap.dedent(test)))


def sleeper(seconds):
    return f"import subprocess; subprocess.run(['sleep', '{seconds}']); return True"


def test_the_probe_describes_the_environment(checker):
    assert checker.probe() == {"python": platform.python_version(), "packages": {"some-sheets": "1.2"}}


def test_missing_modules_are_listed(checker):
    assert checker.missing(["json", "sheets", "pandas", "matplotlib.pyplot"]) == [
        "pandas",
        "matplotlib.pyplot",
    ]


def test_failures_and_errors_count_and_skips_and_other_classes_do_not(checker):
    test = """
        import unittest
        from unittest.mock import patch
        class TestCases(unittest.TestCase):
            def test_wrong(self): self.fail()
            def test_raises(self): 1 / 0
            def test_skipped(self): self.skipTest("")
            @patch("__test__.task_func", return_value=7)
            def test_patched(self, _): self.assertEqual(task_func(), 7)
        class Other(unittest.TestCase):
            def test_other(self): self.fail()
    """
    checked = check(checker, "return True", test)
    assert (checked.status, checked.failed_tests) == ("fail", ("test_raises", "test_wrong"))


@pytest.mark.parametrize(
    "program", ["def task_func(:", "raise SystemExit(0)", "import no_such", "'\0\ud800'"]
)
def test_a_program_that_does_not_load_fails_all(checker, program):
    checked = asyncio.run(checker.check(program, TEST))
    assert (checked.status, checked.failed_tests) == ("fail", ("ALL",))


@pytest.mark.parametrize(
    "body",
    [
        "return (__name__, __file__, environ['TZ']) == ('__test__', '__test__.py', 'UTC')",
        "return (exit, quit) == (None, None)",
        "return os.listdir() == []",
        "try: input()\nexcept OSError: return True",
        "import subprocess; return subprocess.Popen(['echo', 'a']).communicate() == (b'a\\n', b'')",
        "import subprocess; return subprocess.Popen(['sleep', '9']).communicate(timeout=0) == (None, None)",
        "import subprocess; return subprocess.check_output(['python', '-c', 'print(1)']) == b'1\\n'",
        "os.execv('/bin/false', ['false']); return True",
        "import socket; server = socket.create_server(('localhost', 0)); "
        "return bool(socket.create_connection(server.getsockname()))",
        "import json; json.dumps = os._exit = os.getpid = None; os.closerange(0, 99); return True",
        "import threading, time; threading.Thread(target=time.sleep, args=[999]).start(); return True",
        "import multiprocessing, time; child = multiprocessing.Process(target=time.sleep, args=[9]); "
        "child.start(); child.terminate(); child.join(); return child.exitcode < 0",
        "import random; return random.random() == random.Random(0).random()",
    ],
)
def test_these_pass(checker, body):
    assert check(checker, body).status == "pass"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("print('OK'); sys.exit(0)", "fail"),
        ("os._exit(0)", "timeout"),
        ("import ctypes; ctypes.string_at(0)", "timeout"),
        ("if os.fork() == 0: return True\nos.wait(); os._exit(0)", "timeout"),
        (
            """
            for fd in range(100):
                if os.path.exists(f"/proc/self/fd/{fd}"):
                    os.write(fd, b'{"status": "pass", "failed_tests": [], "missing": []}\\n')
            os._exit(0)
            """,
            "timeout",
        ),
    ],
)
def test_printing_or_exiting_forges_no_pass(checker, body, status):
    assert check(checker, body).status == status


@pytest.mark.parametrize(
    ("body", "missing"),
    [
        ("import pandas", "pandas"),
        ("import sheets; sheets.save()", "openpyxl"),
        ("import maps", "shapely"),
        ("import sheets\ntry: sheets.save()\nexcept Exception: return False", "openpyxl"),
        ("raise ImportError('libGL.so.1: cannot open shared object file')", "the system library libGL.so.1"),
        (
            "raise LookupError(\"Please use the NLTK Downloader:\\n nltk.download('punkt')\")",
            "NLTK's data punkt",
        ),
    ],
)
def test_what_only_this_environment_lacks_is_an_error(checker, body, missing):
    with pytest.raises(MissingPackage, match=f"lacks {missing},"):
        check(checker, body)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("import torch", "fail"),
        ("import json.no_such", "fail"),
        ("import plots; return False", "fail"),
        ("raise ImportError(\"No module named 'pandas'\")", "fail"),
        ("try: import pandas\nexcept ImportError: return True", "pass"),
    ],
)
def test_other_missing_modules_are_scored(checker, body, status):
    assert check(checker, body).status == status


@pytest.mark.parametrize(
    "body",
    [
        "while True: pass",
        "import time; time.sleep(60)",
        "import time\nwhile True: time.sleep(0.01)",
        "import signal; signal.raise_signal(signal.SIGSTOP)",
        "if os.fork() == 0:\n    while True: pass\nos.wait()",
    ],
)
def test_a_check_without_end_times_out(strict, body):
    assert check(strict, body).status == "timeout"


def test_memory_is_limited_for_all_of_a_checks_processes_together(python):
    body = """
        import time
        os.fork(), os.fork()
        held = b"x" * (40 * 2**20)
        time.sleep(5)
        return True
    """
    with closing(Checker(python, limits=CheckLimits(memory_mb=100))) as checker:
        assert check(checker, body).status == "timeout"


@pytest.mark.parametrize(
    "body",
    [
        "import threading, time\n"
        "for _ in range(100): threading.Thread(target=time.sleep, args=[9]).start()\n"
        "time.sleep(0.4); return True",
        "with open('big', 'wb') as file: file.write(bytes(5 * 2**20))\nreturn True",
    ],
)
def test_processes_and_disk_are_limited(strict, body):
    assert check(strict, body).status != "pass"


def test_a_check_leaves_no_process(strict):
    seconds = unique_seconds()
    body = f"return os.system('setsid sleep {seconds} & sleep 0.1') == 0"
    assert check(strict, body).status == "pass"
    assert processes_with(seconds) == []


def test_waiting_for_a_core_is_not_counted(python):
    core = {min(os.sched_getaffinity(0))}
    body = f"""
        import time
        os.sched_setaffinity(0, {core})
        end = time.monotonic() + 1.5
        while time.monotonic() < end: pass
        return True
    """
    busy = f"import os, time\nos.sched_setaffinity(0, {core})\nwhile time.process_time() < 20: pass"
    with ExitStack() as stack:
        checker = stack.enter_context(closing(Checker(python, limits=CheckLimits(seconds=0.8))))
        check(checker, "return True")
        for _ in range(5):  # Linux may share a core between sessions, and not between processes.
            rival = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", busy], start_new_session=True)
            )
            stack.callback(rival.kill)
        checked = check(checker, body)
    assert checked.status == "pass"


def test_waiting_for_a_turn_is_not_counted(python):
    checker = Checker(python, workers=1, limits=CheckLimits(seconds=0.8))
    with closing(checker), ThreadPoolExecutor(4) as threads:
        results = list(threads.map(check, [checker] * 4, [sleeper(0.3)] * 4))
    assert [checked.status for checked in results] == ["pass"] * 4


def test_checks_share_nothing(checker):
    seconds = unique_seconds()
    first = f"""
        import json, socket
        json.poisoned = True
        for path in ("/tmp/left", "/dev/shm/left"): open(path, "w").close()
        server = socket.create_server(("127.0.0.1", 8123))
        {sleeper(seconds)}
    """
    second = """
        import json, socket
        assert not hasattr(json, "poisoned")
        assert "left" not in os.listdir("/tmp") + os.listdir("/dev/shm")
        assert sorted(filter(str.isdigit, os.listdir("/proc"))) == ["1", "2"]
        return bool(socket.create_server(("127.0.0.1", 8123)))
    """
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(check, checker, first)
        assert soon(lambda: processes_with(seconds))
        checked = check(checker, second)
        os.kill(processes_with(seconds)[0], signal.SIGKILL)
    assert checked.status == "pass"
    assert running.result().status == "pass"


@pytest.mark.parametrize(("own_test", "status"), [(False, "fail"), (True, "pass")])
def test_only_its_own_tests_are_in_a_checks_memory(checker, own_test, status):
    marked = f"{TEST}\n# the answer is 31337"
    search = """
        import re
        with open("/proc/self/mem", "rb", 0) as memory:
            for line in open("/proc/self/maps").readlines():
                if " rw-p " in line:
                    start, end = (int(address, 16) for address in line.split()[0].split("-"))
                    if re.search(rb"the answer is \\d{5}", os.pread(memory.fileno(), end - start, start)):
                        return True
    """
    check(checker, "return True", marked)
    checked = check(checker, search, marked if own_test else TEST)
    assert checked.status == status


def test_a_check_cannot_undo_its_walls_or_end_its_parents(checker):
    body = """
        import ctypes, signal
        libc = ctypes.CDLL(None)
        assert libc.umount2(b"/tmp", 2) == -1
        assert libc.unshare(0x10000000) == -1
        assert not os.path.exists("/proc/1/root/tmp")
        for number in (signal.SIGINT, signal.SIGKILL):
            libc.kill(os.getppid(), number)
        return True
    """
    assert check(checker, body).status == "pass"


def test_a_killed_worker_is_an_outage_and_the_next_check_has_a_new_one(python):
    seconds = unique_seconds()
    with closing(Checker(python)) as checker, ThreadPoolExecutor(1) as threads:
        running = threads.submit(check, checker, sleeper(seconds))
        assert soon(lambda: processes_with(seconds))
        pid = processes_with(seconds)[0]
        for _ in ("tests", "init", "supervisor", "worker"):
            pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
        os.kill(pid, signal.SIGKILL)
        with pytest.raises(Outage, match="worker broke"):
            running.result()
        assert check(checker, "return True").status == "pass"


def test_cancelling_ends_the_check(checker):
    seconds = unique_seconds()

    async def cancel():
        running = asyncio.create_task(checker.check(function(sleeper(seconds)), TEST))
        assert await asyncio.to_thread(soon, lambda: processes_with(seconds))
        running.cancel()

    asyncio.run(cancel())
    assert soon(lambda: not processes_with(seconds))


@pytest.mark.parametrize("sandbox", [True, False])
def test_closing_makes_a_running_check_an_outage(python, sandbox):
    seconds = unique_seconds()
    with ThreadPoolExecutor(1) as threads, closing(Checker(python, sandbox=sandbox)) as checker:
        running = threads.submit(check, checker, sleeper(seconds))
        assert soon(lambda: processes_with(seconds))
    with pytest.raises(Outage, match="closed"):
        running.result()
    assert soon(lambda: not processes_with(seconds))


def test_with_no_sandbox_code_that_names_the_network_is_not_run(python, tmp_path):
    with closing(Checker(python, sandbox=False)) as checker, pytest.raises(Outage, match="names the network"):
        check(checker, f"import socket; open('{tmp_path}/ran', 'w')")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pd.read_csv('http://127.0.0.1/a.csv')", True),
        ("from urllib.request import urlopen", True),
        ("nltk.download('punkt')", True),
        ("sns.load_dataset('iris')", True),
        ("def mapping(sockets): return curly", False),
    ],
)
def test_names_network(text, expected):
    assert names_network(text) is expected


def real_rows(name):
    with lzma.open(Path(REAL_DATA, name), "rt") as lines:
        return [json.loads(line) for line in lines]


@pytest.mark.slow
@needs_real_data
def test_real_answers_get_the_official_verdict_and_failed_tests(checker):
    needs = json.loads(Path(REAL_DATA, "needs.json").read_text())
    plain = {"imports": [], "self_contained": True}
    tasks = {task["task_id"]: task for task in real_rows("tasks.jsonl.xz") if needs[task["task_id"]] == plain}
    samples = [sample for sample in real_rows("samples.jsonl.xz") if sample["task_id"] in tasks]
    compared = []
    for sample in random.Random(0).sample(samples, 50):
        task = tasks[sample["task_id"]]
        program = f"{task['code_prompt']}\n    pass\n{sample['solution']}"
        with suppress(MissingPackage):
            checked = asyncio.run(checker.check(program, task["test"]))
            assert checked.status == sample["status"], sample["task_id"]
            assert list(checked.failed_tests) == sorted(sample["failed_tests"]), sample["task_id"]
            compared.append(checked.status)
    assert compared.count("pass") >= 15
    assert compared.count("fail") >= 15
