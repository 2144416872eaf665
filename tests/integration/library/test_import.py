"""Importing with a judge, and importing jitmem's own runs, banks and exports."""

import re
from pathlib import Path

import jitmem
from tests.support.helpers import cli, evaluate
from tests.support.logs import chat, episodes, load, stored
from tests.support.server import completion


def test_a_judge_gets_a_dry_run_a_budget_redacted_text_and_no_record_twice(server):
    usage = {"prompt_tokens": 90, "completion_tokens": 10}
    server.script = lambda body: completion('{"success": true}', usage=usage)
    logs = [chat(f"mail a{number}@b.org", "send()") for number in range(6)] + episodes(2)
    Path("hook.py").write_text("def hide(text):\n    return text.replace('order', 'X')\n")
    flags = ["judge.model=vllm:m", f"judge.base_url={server.url}", "judge.retries=0"]
    flags += ["--redact-pattern", r"\w+@b\.org", "--redact", "hook.py:hide"]
    assert "would get 6 calls" in load(logs, *flags, "--dry-run").output
    assert not server.requests
    assert not Path("bank.db").exists()
    assert load(logs, *flags, "budget_tokens=200").exit_code == 3
    assert len(server.requests) == 2
    working, server.script = server.script, lambda body: (500, {}, {})
    assert load(logs, *flags).exit_code == 3
    assert len(jitmem.Memory("bank.db")) == 3
    server.script = lambda body: completion("Hm.")
    assert "4 got no readable verdict" in load(logs, *flags).output
    server.script = working
    server.requests.clear()
    assert cli("bank", "judge", "--bank", "bank.db", *flags).exit_code == load(logs, *flags).exit_code == 0
    assert len(server.requests) == 4
    assert len(jitmem.Memory("bank.db")) == 7
    assert "b.org" not in str(server.requests)
    assert not re.search(b"b.org|order", Path("bank.db").read_bytes())


def test_a_run_imports_and_its_bank_survives_export(settings):
    run = evaluate(*settings)
    assert cli("bank", "import", run.out, "--bank", "bank.db", "--metadata", "from=run").exit_code == 0
    assert [(record.task, record.success, len(record.steps)) for record in stored()] == [
        (row["task"], row["success"], len(row["steps"])) for row in run.episodes
    ]
    jitmem.Memory("bank.db", namespace="other").record("task", [("a", "b")], True, metadata={"n": 7})
    cli("bank", "export", "--bank", "bank.db", "--output", "all.jsonl")
    for source, bank in (("all.jsonl", "copy.db"), ("bank.db", "direct.db"), ("all.jsonl", "bank.db")):
        assert cli("bank", "import", source, "--bank", bank).exit_code == 0
        assert cli("bank", "export", "--bank", bank).stdout == Path("all.jsonl").read_text()
    assert cli("bank", "export", "--bank", "bank.db", "--output", "copy.db").exit_code == 2
    assert cli("bank", "delete", "--bank", "bank.db", "--where", "n=7").stdout == "Deleted 1.\n"
    assert evaluate(*settings, "memory.init=bank.db", "out=again").summary["starting_bank_overlap"] == 12


def test_every_command_works_on_a_bank_that_was_moved(place, server):
    server.script = lambda body: completion('{"success": true}')
    load([*episodes(3), chat("mail ada", "send()")], "--metadata", "user=ada")
    cli("bank", "export", "--bank", "bank.db", "--output", "all.jsonl")
    source = Path("bank.db").rename("old.db")

    def bank(*arguments):
        return cli("bank", *arguments, "--bank", place)

    assert "Nothing was stored" in bank("import", source, "--dry-run").stdout
    assert "There is no bank" in bank("stats").stderr
    assert "Added 4" in bank("import", source).stdout
    assert bank("export").stdout == Path("all.jsonl").read_text()
    assert "4 were there already" in bank("import", "all.jsonl").stdout
    assert bank("judge", "judge.model=vllm:m", f"judge.base_url={server.url}").exit_code == 0
    assert re.search(r"default +4 +3 +1 +0\n.* MB", bank("stats").stdout)
    assert "order 2" in bank("search", "refund 2", "-k", "1").stdout
    assert "mail ada" in bank("list", "--where", "user=ada").stdout
    assert "no held-out recalls" in bank("effect").stderr
    assert bank("delete", "--where", "user=ada").stdout == "Deleted 4.\n"
    assert "4 had been erased" in bank("import", "all.jsonl").stdout
