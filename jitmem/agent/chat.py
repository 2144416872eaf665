"""The executor as one growing conversation, in which it calls tools or writes code."""

import json
import re
import textwrap
from dataclasses import replace

from jitmem.agent.later import notes_by_step
from jitmem.agent.players import Decision, ExecutorView
from jitmem.models.bodies import arguments_of, is_call_as_text
from jitmem.models.thinking import unclosed_thinking
from jitmem.prompts import Prompts
from jitmem.support.files import storable
from jitmem.types import Action, ChatModel, Message, Reply, Request, ToolCall

_CODE = re.compile(
    r"^[ \t]*```(?:python3?|py)?[ \t]*\r?\n(.*?)(?:(^[ \t]*```|```[ \t]*$)|\Z)", re.S | re.M | re.I
)


def _sendable(call: ToolCall) -> ToolCall:
    """The call as it goes into the history. Servers refuse arguments that are not a JSON object."""
    if arguments_of(call) is not None:
        return call
    return replace(call, arguments=json.dumps({"malformed": call.arguments}))


def _is_usable(reply: Reply) -> bool:
    if reply.tool_calls:
        # A cut call may lack arguments, or the calls that were to follow it.
        return reply.finish_reason != "length"
    return bool(reply.text) and not is_call_as_text(reply.text)


class Chat:
    """The conversation of one episode, which grows by a turn at each step."""

    def __init__(self, model: ChatModel, prompts: Prompts, *, code: bool, lenient: bool = True) -> None:
        self._model, self._prompts, self._code, self._lenient = model, prompts, code, lenient
        self._messages: list[Message] = []

    def _catch_up(self, view: ExecutorView) -> None:
        """Add what has happened since the model last spoke."""
        if not self._messages:
            opening = view.opening
            self._messages += self._prompts.messages(
                "chat.j2",
                task=view.task,
                payload=view.briefing,
                instructions=opening.instructions,
                opening=opening.memory_text,
            )
        elif calls := self._messages[-1].tool_calls:
            results = view.seen.results or [view.seen.memory_text for _ in calls]
            for call, result in zip(calls, results, strict=True):
                self._messages.append(Message("tool", storable(result), tool_call_id=call.id))
        elif self._messages[-1].role == "assistant":
            self._messages.append(Message("user", view.steps[-1].observation or "(nothing)"))
        if note := notes_by_step(view, self._prompts).get(len(view.steps)):
            # Not as a message of its own: some servers refuse a user's turn after a tool's or another user's.
            last = self._messages[-1]
            self._messages[-1] = replace(last, content=f"{last.content}\n\n{note}")

    async def __call__(self, view: ExecutorView) -> Decision:
        self._catch_up(view)
        latest = next(
            (message.content for message in reversed(self._messages) if message.content.strip()), ""
        )
        reply = await self._model.complete(
            Request(tuple(self._messages), view.seen.tools, stable_through=latest)
        )
        if reply.refused:
            return Decision(None, refused=True)
        return self._read_code(reply) if self._code else self._read_calls(reply, len(view.steps))

    def _read_calls(self, reply: Reply, step: int) -> Decision:
        calls = tuple(
            ToolCall(call.id or f"call_{step}_{index}", storable(call.name), storable(call.arguments))
            for index, call in enumerate(reply.tool_calls)
        )
        truncated = reply.finish_reason == "length"
        if not _is_usable(reply):
            # The whole turn stays out of the history, since its signature covers all of its calls.
            return Decision(None, f"{reply.reasoning}\n{reply.text}".strip(), truncated)
        self._messages.append(
            Message("assistant", reply.text, tuple(map(_sendable, calls)), signed=reply.signed)
        )
        if not calls:
            return Decision(Action(reply.text), reply.reasoning)
        text = "\n".join(f"{call.name}({call.arguments})" for call in calls)
        return Decision(Action(text, calls, reply.text), f"{reply.reasoning}\n{reply.text}".strip())

    def _read_code(self, reply: Reply) -> Decision:
        """Only the first block runs. What follows it was written without seeing its output."""
        # Among several blocks in unclosed thinking, the drafts cannot be told from the answer.
        rescued = self._lenient and len(_CODE.findall(unclosed_thinking(reply))) == 1
        if rescued:
            reply = replace(reply, text=reply.reasoning, reasoning="")
        block, truncated = _CODE.search(reply.text), reply.finish_reason == "length"
        if block is None or not block[1].strip() or (truncated and not block[2]):
            if reply.text:
                self._messages.append(Message("assistant", reply.text))
            return Decision(None, f"{reply.reasoning}\n{reply.text}".strip(), truncated)
        self._messages.append(Message("assistant", reply.text[: block.end()]))
        reasoning = f"{reply.reasoning}\n{reply.text[: block.start()]}".strip()
        return Decision(Action(textwrap.dedent(block[1]).strip()), reasoning, rescued=rescued)
