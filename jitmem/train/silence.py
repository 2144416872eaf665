"""`memory.abstain` in training: every group tries silence once, without biasing the gradient.

The first reply of a group is not sampled: it is silence. Counted like the others, it would be favoured by how
often we force it. So it is weighted by the probability that the curator gives it, and any sampled copy of it
is left out. In expectation, that is the gradient that GRPO would get from the sampled replies alone.

That gradient vanishes for a choice that is hardly ever made. So where silence did better, a rare one is
weighed as if it were as likely as `train.silence_floor`, and a nearly certain one is pushed no further.
"""

from collections.abc import Sequence
from statistics import fmean

from jitmem.errors import InputError
from jitmem.memory.silence import SILENCE
from jitmem.models.local.model import LocalModel
from jitmem.train.protocols import Completion, Policy, Tokens


def silence_tokens(curator: LocalModel, prompt: Tokens) -> Tokens:
    """As the curator would write them after this prompt, with the end of its turn."""
    tokenizer = curator.engine.tokenizer
    continues_a_line = not tokenizer.decode(prompt[-1:])[-1:].isspace()
    return [*curator.encode_text(" " * continues_a_line + SILENCE), tokenizer.eos_token_id]


def check_room_for_silence(curator: LocalModel) -> None:
    needed = 1 + max(len(curator.encode_text(text)) for text in (SILENCE, f" {SILENCE}"))
    if needed > curator.output_limit:
        raise InputError(f"Abstaining takes {needed} tokens. Raise curator.max_tokens.")


def write_with_silence(
    policy: Policy, curator: LocalModel, prompts: Sequence[Tokens], group_size: int
) -> list[Completion]:
    """For each prompt, silence and then the sampled replies."""
    copies, groups = group_size - 1, []
    sampled = policy.write(prompts, copies)
    for place, prompt in enumerate(prompts):
        tokens, replies = silence_tokens(curator, prompt), sampled[place * copies : (place + 1) * copies]
        never_sampled = None if replies[0].logprobs is None else [None for _ in tokens]
        groups += [Completion(prompt, tokens, never_sampled), *replies]  # type: ignore[arg-type]
    return groups


def advantages_with_silence(
    replies: Sequence[Tokens], rewards: Sequence[float | None], probability: float, floor: float
) -> list[float]:
    """For one group. `probability` is the curator's, of the silence that comes first."""
    silence, sampled = rewards[0], [reward for reward in rewards[1:] if reward is not None]
    if len(sampled) < 2:
        return [0.0] * len(rewards)
    mean = fmean(sampled) if len(set(sampled)) > 1 else sampled[0]
    advantages = [0.0 if reward is None else reward - mean for reward in rewards]
    if silence is None:  # It ended in an error, so the sampled copies have to speak for it.
        return advantages
    if silence > mean:
        if probability > 1 - floor / 2:
            return [0.0] * len(rewards)
        probability = max(probability, floor)
    # A mean that includes each reply's own reward shrinks the gradient to that of one reply fewer.
    weight = (len(sampled) - 1) * probability
    others = zip(replies[1:], advantages[1:], strict=True)
    return [weight * advantages[0], *(0.0 if reply == replies[0] else own for reply, own in others)]
