"""What is left of a path in a published card."""

import pytest

from jitmem.train.local_paths import public_text, public_value


@pytest.mark.parametrize(
    ("value", "public"),
    [
        ("hf:/home/ada/my models/actor", "hf:./actor"),
        ("vllm:~/actor/", "vllm:./actor"),
        ("hf:runs/first/best", "hf:./best"),
        (r"hf:C:\Users\ada\actor", "hf:./actor"),
        ("secret/rewards.py:brevity", "./rewards.py:brevity"),
        ("../zero.json", "./zero.json"),
    ],
)
def test_a_path_keeps_its_last_name(value, public):
    assert public_value(value) == public
    assert public_value(public) == public


@pytest.mark.parametrize("value", ["hf:Qwen/Qwen3-8B", "openrouter:a/b:free", "ollama:qwen3:8b", "", None, 3])
def test_other_values_stay(value):
    assert public_value(value) == value


def test_a_relative_path_is_known_by_being_there(tmp_path):
    (tmp_path / "ada/actor").mkdir(parents=True)
    assert public_value("hf:ada/actor") == "hf:./actor"


def test_paths_in_a_text_are_cut_and_links_stay():
    text = "See https://example.org/a/b, 'hf:/home/ada/actor' and USER/NAME."
    assert public_text(text) == "See https://example.org/a/b, 'hf:./actor' and USER/NAME."
