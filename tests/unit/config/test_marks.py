"""Marks decide what a resume refuses and what a card holds, so each marked set is spelt out here."""

from typing import get_args

import pytest

from jitmem.config import Config, MemorySettings, ModelSettings, marks
from jitmem.config.marks import marked
from jitmem.types import Role

ADDRESS = "base_url api_key_env api_key_command headers_env query extra_body_env"
PACE = "concurrency rpm tpm timeout deadline retries max_wait"


@pytest.mark.parametrize(
    ("settings", "mark", "keys"),
    [
        (Config, marks.IsPath, "env.data memory.init train.bank prompts out"),
        (Config, marks.OnlyForTraining, "train"),
        (Config, marks.NotForTraining, "seeds batch_size"),
        (Config, marks.DecidesPlay, "env executor agent user"),
        (Config, marks.SelectsTasks, "env.split env.ids env.kinds env.limit env.per_kind"),
        (Config, marks.SharedWithPools, "env executor agent judge user prompts"),
        (Config, marks.ForWholeCommand, "budget_usd budget_tokens out"),
        (ModelSettings, marks.Address, ADDRESS),
        (ModelSettings, marks.Pace, PACE),
        (ModelSettings, marks.CarriedByCurator, "max_tokens thinking"),
        (
            MemorySettings,
            marks.CarriedByCurator,
            "method k show_task show_reasoning show_opening abstain rebriefs stuck_after retriever "
            "shortlist_by embedder store form budget",
        ),
        (
            MemorySettings,
            marks.ReadByMemory,
            "k words show_task show_reasoning abstain retriever shortlist_by rewrite embedder store budget",
        ),
        (
            MemorySettings,
            marks.OnlyForJitMem,
            "words show_task show_reasoning show_opening abstain rebriefs stuck_after shortlist_by rewrite "
            "store form",
        ),
    ],
)
def test_a_mark_is_on_exactly_these_settings_in_this_order(settings, mark, keys):
    assert marked(settings, mark) == tuple(keys.split())


def test_every_address_is_of_the_server():
    keys = f"model prices concurrency rpm tpm {ADDRESS}"
    assert set(marked(ModelSettings, marks.OfTheServer)) == set(keys.split())


def test_none_is_a_value_only_for_out_and_reasoning_effort():
    efforts = {f"{role}.reasoning_effort" for role in get_args(Role)}
    assert set(marked(Config, marks.NoneIsAValue)) == {"out", *efforts}


def test_exactly_these_settings_are_operational():
    general = "out prompts env.data memory.init launch calibrate budget_usd budget_tokens"
    general += " agent.concurrency agent.timeout"
    training = "bank mix micro_batch save_every save_minutes validate_every max_errors max_hours check_memory"
    training += " reward.concurrency reward.timeout"
    of_a_model = f"{ADDRESS} {PACE} device prices"
    assert set(marked(Config, marks.Operational)) == {
        *general.split(),
        *(f"train.{name}" for name in training.split()),
        *(f"{role}.{name}" for role in get_args(Role) for name in of_a_model.split()),
    }
