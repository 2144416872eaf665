"""Stock GRPOTrainer and ours, on the same random model, prompts, briefings and rewards."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import peft
import tokenizers
import torch
import transformers
from torch.distributed.tensor import DTensor
from trl import GRPOTrainer

import jitmem
from jitmem.train.protocols import Completion, Policy
from jitmem.train.ranks import groups_of_this_rank
from jitmem.train.recipe import grpo_config
from jitmem.train.stopwatch import Stopwatch
from jitmem.train.trl.trainer import CuratorTrainer

_FIELDS = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads")
_FIELDS += ("num_key_value_heads", "head_dim", "vocab_size")
SHAPES = {
    "tiny": (2, 32, 64, 4, 2, 8, 64),
    # Its head is about as large a share of the weights as Qwen3-8B's.
    "small": (4, 256, 768, 4, 2, 64, 1024),
    "qwen3-0.6b": (28, 1024, 3072, 16, 8, 128, 151936),
    "qwen3-1.7b": (28, 2048, 6144, 16, 8, 128, 151936),
    "qwen3-8b": (36, 4096, 12288, 32, 8, 128, 151936),
}
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def write_model(folder: Path, shape: str, architecture: str = "Qwen3") -> Path:
    """Token n is the word <n>. The end token is outside the model's vocabulary, so it is never sampled."""
    sizes = dict(zip(_FIELDS, SHAPES[shape], strict=True))
    end = sizes["vocab_size"]
    backend = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({f"<{token}>": token for token in range(end + 1)}, "<0>")
    )
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend)
    tokenizer.pad_token, tokenizer.eos_token = "<0>", f"<{end}>"
    tokenizer.save_pretrained(folder)
    config = getattr(transformers, f"{architecture}Config")(
        **sizes, max_position_embeddings=40960, bos_token_id=None, eos_token_id=end
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


@dataclass(frozen=True)
class Work:
    """Each step has `groups` prompts, with so many `briefings` each. Uneven lengths go up to these."""

    prompt: int
    briefing: int
    briefings: int = 8
    groups: int = 1
    steps: int = 2
    uneven: bool = False
    some_end: bool = False
    """About half of the briefings end by themselves, and the others count as cut off."""
    unscored: bool = False
    """Each group's last briefing gets no reward. Stock never sees it, and has groups that are one smaller."""

    def _tokens(self, key: object, most: int) -> list[int]:
        rng = random.Random(str(key))
        return rng.choices(range(1, 64), k=rng.randint(2, most) if self.uneven else most)

    def prompts(self, groups: Sequence[int]) -> list[list[int]]:
        return [self._tokens(group, self.prompt) for group in groups]

    def answers(self, prompts: Sequence[list[int]]) -> list[list[int]]:
        answers = [
            self._tokens((prompt, row % self.briefings), self.briefing) for row, prompt in enumerate(prompts)
        ]
        # TRL takes the padding token, 0, for an ending too.
        return [[*tokens[:-1], 0] if self.some_end and tokens[-1] % 2 else tokens for tokens in answers]

    def begin_step(self, number: int, policy: Policy) -> "FixedStep":
        """It samples, for the time that takes, and then puts the fixed briefings in place of the samples."""
        policy.reseed("step", number)
        sampled = policy.write(self.prompts(groups_of_this_rank(number, self.groups)), self.briefings)
        prompts = [completion.prompt for completion in sampled]
        answers = zip(prompts, self.answers(prompts), strict=True)
        return FixedStep([Completion(prompt, tokens, None) for prompt, tokens in answers], self)


@dataclass(frozen=True)
class FixedStep:
    """A step whose rewards follow from its tokens, with no episodes."""

    completions: list[Completion]
    work: Work

    def rewards(self) -> list[float | None]:
        rewards = reward([completion.tokens for completion in self.completions])
        size, unscored = self.work.briefings, self.work.unscored
        return [None if unscored and row % size == size - 1 else value for row, value in enumerate(rewards)]


def reward(completion_ids: Sequence[list[int]], **_: Any) -> list[float]:
    return [sum(tokens) % 7 / 7 for tokens in completion_ids]


@dataclass
class Record(transformers.TrainerCallback):
    """Every step's times, and the last step's numbers, by when the policy has left the reference."""

    seconds: dict[str, dict[int, float]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(float))
    )
    logps: dict[Any, torch.Tensor] = field(default_factory=dict)
    gradient: torch.Tensor = field(default_factory=torch.Tensor)
    logs: list[dict[str, Any]] = field(default_factory=list)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.logps.clear()

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        parts = [weight.grad for weight in model.parameters() if weight.requires_grad]
        whole = (part.full_tensor() if isinstance(part, DTensor) else part for part in parts)
        self.gradient = torch.cat([part.flatten().cpu() for part in whole])

    def fastest(self, *parts: str) -> float:
        return min(sum(self.seconds[part][step] for part in parts) for step in self.seconds["step"])

    def errors(self, stock: "Record") -> dict[str, float]:
        """Relative, in the Euclidean norm."""
        ours, theirs = (torch.cat([record.logps[key] for key in stock.logps]) for record in (self, stock))
        return {
            "logprob_error": float((ours - theirs).norm() / theirs.norm()),
            "gradient_error": float((self.gradient - stock.gradient).norm() / stock.gradient.norm()),
        }


class _Watched:
    """Times a trainer's parts, and records its log-probabilities."""

    work: Work
    record: Record
    state: Any

    def _timed(self, part: str, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        watch, step = Stopwatch(), self.state.global_step
        watch.lap("")
        start, result = time.perf_counter(), function(*arguments, **named)
        watch.lap("")
        self.record.seconds[part][step] += time.perf_counter() - start
        return result

    def training_step(self, *arguments: Any) -> Any:
        return self._timed("step", super().training_step, *arguments)

    def _get_per_token_logps_and_entropies(
        self, model: Any, ids: Any, mask: Any, width: int, **named: Any
    ) -> Any:
        part = "forward" if torch.is_grad_enabled() else "reference"
        result = self._timed(
            part, super()._get_per_token_logps_and_entropies, model, ids, mask, width, **named
        )
        for row, seen, logps in zip(ids, mask.bool(), result[0], strict=True):
            self.record.logps[part, *row[seen].tolist()] = logps[seen[-width:]].detach().float().cpu()
        return result


class _Stock(_Watched, GRPOTrainer):
    """TRL's trainer, with the fixed briefings in place of those that it sampled."""

    def _generate_single_turn(self, prompts: Any, *arguments: Any, **named: Any) -> Any:
        super()._generate_single_turn(prompts, *arguments, **named)
        return self.work.answers(prompts), None, None


class _Ours(_Watched, CuratorTrainer):
    """Our trainer. `Work.begin_step` gives it the fixed briefings."""


def train(contender: str, model: Path, work: Work, *settings: str) -> Record:
    """Both get jitmem's own GRPOConfig, with plain SGD. `settings` are jitmem's."""
    if contender == "stock" and work.unscored:
        work = replace(work, briefings=work.briefings - 1)
    config = jitmem.load_config(
        f"train={{steps: {work.steps}, tasks_per_step: {work.groups}, group_size: {work.briefings}}}",
        "train={learning_rate: 0.1, warmup_steps: 0, kl: 0.1}",
        "train.trl={optim: sgd, max_grad_norm: 0, activation_checkpointing: true}",
        *settings,
    )
    shape = transformers.AutoConfig.from_pretrained(model)
    arguments = grpo_config(config, model / "out", shape, work.prompt, work.briefing)
    arguments.save_strategy, record, size = "no", Record(), config.train.lora_rank
    lora = peft.LoraConfig(r=size, target_modules="all-linear", task_type="CAUSAL_LM") if size else None
    common = {
        "model": str(model),
        "args": arguments,
        "processing_class": transformers.PreTrainedTokenizerFast.from_pretrained(model),
        "peft_config": lora,
        "callbacks": [record],
    }
    torch.manual_seed(0)
    if contender == "ours":
        trainer: Any = _Ours(work.begin_step, Stopwatch(), **common)
    else:
        arguments.max_steps *= arguments.num_iterations  # Stock counts each update as a step.
        prompts = work.prompts(range(work.groups * work.steps))
        texts = [" ".join(f"<{token}>" for token in prompt) for prompt in prompts]
        trainer = _Stock(
            reward_funcs=reward, train_dataset=datasets.Dataset.from_dict({"prompt": texts}), **common
        )
        trainer.remove_callback(transformers.PrinterCallback)
    trainer.work, trainer.record = work, record
    trainer.accelerator.backward = partial(trainer._timed, "backward", trainer.accelerator.backward)
    trainer.train()
    record.seconds = {part: dict(times) for part, times in record.seconds.items()}
    record.logs = [row for row in trainer.state.log_history if "loss" in row]
    return record
