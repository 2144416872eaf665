"""Episodes take turns when the prefix cache cannot hold them all."""

import asyncio

import pytest

from jitmem.config import ModelSettings
from jitmem.models.counting import counted
from jitmem.models.local import admission, decoding
from jitmem.models.local.admission import Admission, Seat
from jitmem.models.roles import RoleModels
from jitmem.types import Message, Request
from tests.support import tiny

BYTES_PER_TOKEN = 256
FOREVER = 1e9


@pytest.fixture
def run(tiny_model, monkeypatch):
    """Runs a coroutine function on a model whose cache holds so many tokens."""

    def with_room(work, tokens):
        async def main():
            models = RoleModels({"executor": ModelSettings(model=f"hf:{tiny_model}", max_tokens=2)})
            try:
                return await asyncio.wait_for(work(models["executor"]), 60)
            finally:
                await models.aclose()

        monkeypatch.setattr(decoding, "_CPU_CACHE_BYTES", tokens * BYTES_PER_TOKEN)
        return asyncio.run(main())

    monkeypatch.setattr(admission, "PATIENCE", FOREVER)
    return with_room


def turn(episode, number):
    text = f"{tiny.GAME_WORDS[episode]} " * 200 + "look . " * 5 * number
    return Request((Message("user", "go"), Message("assistant", text)), stable_through="go")


async def play(model, episode, turns=4):
    with counted(episode):
        return [await model.complete(turn(episode, number)) for number in range(turns)]


def test_each_transcript_is_read_once_and_the_replies_are_the_same(run):
    async def eight(model):
        return await asyncio.gather(*(play(model, episode) for episode in range(8)))

    crowded, roomy = run(eight, tokens=1000), run(eight, tokens=100_000)
    for replies in crowded:
        cached = [reply.usage.cached_tokens for reply in replies[1:]]
        assert cached == [reply.usage.input_tokens for reply in replies[:-1]]
    assert [[reply.text for reply in replies] for replies in crowded] == [
        [reply.text for reply in replies] for replies in roomy
    ]


def test_episodes_larger_than_the_cache_all_finish(run):
    async def three(model):
        return await asyncio.gather(*(play(model, episode, turns=2) for episode in range(3)))

    assert list(map(len, run(three, tokens=10))) == [2, 2, 2]


def test_an_episode_that_waits_for_another_gives_up_its_seat(run, monkeypatch):
    monkeypatch.setattr(admission, "PATIENCE", 0.05)

    async def nested(model):
        with counted("outer"):
            await model.complete(turn(0, 0))
            return await play(model, 1, turns=2)

    assert len(run(nested, tokens=300)) == 2


def test_a_call_that_starts_no_transcript_needs_no_seat(run):
    async def judged(model):
        with counted("outer"):
            await model.complete(turn(0, 0))
            with counted("verdict"):
                return await model.complete(Request(turn(1, 0).messages))

    assert run(judged, tokens=300).usage.calls == 1


def test_cancelled_episodes_free_their_seats(run):
    async def cancelled_then_played(model):
        with counted("seated"):
            await model.complete(turn(0, 0))
            waiting = asyncio.create_task(play(model, 1))
            await asyncio.sleep(0.05)
            assert waiting.cancel()
        return await play(model, 2)

    assert len(run(cancelled_then_played, tokens=300)) == 4


def test_a_small_newcomer_does_not_pass_a_large_one():
    seats, queue = [Seat(tokens, calls=1) for tokens in (400, 600, 10)], Admission()
    for seat in seats:
        queue.join(seat)
    assert queue.held_back(room=1000, now=0) == set(seats[1:])
    queue.leave(seats[0])
    assert queue.held_back(room=1000, now=0) == set()


def test_transcripts_may_grow_into_the_room_that_newcomers_are_denied():
    first, second, queue = Seat(200, calls=1), Seat(200, calls=1), Admission()
    queue.join(first)
    queue.join(second)
    held_back = []
    for tokens in (200, 600, 800, 600):
        first.tokens = tokens
        held_back.append(queue.held_back(room=1000, now=0))
    assert held_back == [set(), set(), {second}, {second}]
