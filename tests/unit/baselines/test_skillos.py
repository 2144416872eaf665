"""SkillOS's own mechanisms, with a scripted writer."""

from pathlib import Path

import pytest
import yaml

from tests.support.rivals import Agent


def call(tool, name, **fields):
    return {"tool": tool, "name": name, **fields}


def skill_files():
    texts = [path.read_text().split("---\n") for path in sorted(Path("state/skills").iterdir())]
    return [(yaml.safe_load(header), body.strip()) for _, header, body in texts]


@pytest.fixture
def two_skills():
    calls = [call("insert", name, description=f"To: {name}", body="Steps.") for name in ("../heat", "cool")]
    agent = Agent("skillos", "memory.k=1", calls=calls)
    agent.play("a task")
    return agent


def test_skillos_writes_a_markdown_file_for_a_skill_and_takes_no_name_as_a_path(two_skills):
    assert skill_files()[1] == ({"name": "../heat", "description": "To: ../heat"}, "Steps.")
    assert not Path("state/heat.md").exists()


def test_skillos_delivers_the_nearest_skill(two_skills):
    assert two_skills.recall("cool a mug").sources == ("cool",)


def test_skillos_updates_and_deletes_skills_and_skips_invalid_calls(two_skills):
    two_skills.replies["calls"] = [
        call("update", "cool", new_name="chill", body="Better."),
        call("delete", "../heat"),
        call("update", "missing", body="x"),
        call("insert", "chill", description="again", body="x"),
    ]
    two_skills.play("cool a pan", success=False)
    two_skills.method.close()
    assert skill_files() == [({"name": "chill", "description": "To: cool"}, "Better.")]


def test_skillos_shows_the_writer_the_nearest_skill_and_the_outcome(two_skills):
    two_skills.play("cool a pan", success=False)
    assert "name: cool" in two_skills.asked("calls")[-1]
    assert "Outcome: failed" in two_skills.asked("calls")[-1]
