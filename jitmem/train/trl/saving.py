"""How a transformers Trainer writes and reads its weights: once in each checkpoint, as a plain model."""

import warnings
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from accelerate.utils import save_fsdp_optimizer
from transformers.trainer import FSDP_MODEL_NAME, SCHEDULER_NAME

from jitmem.support.building import MODEL_BUILDING
from jitmem.train.checkpoints import Checkpoints


class SavingTrainer(transformers.Trainer):  # type: ignore[misc]
    """A Trainer whose checkpoints and exports load with `from_pretrained`, however it is sharded."""

    _checkpoints: Checkpoints

    def train_with(self, checkpoints: Checkpoints, *callbacks: transformers.TrainerCallback) -> None:
        """Train from the latest whole checkpoint, if there is one. A callback may ask for further saves."""
        self._checkpoints = checkpoints
        for callback in (checkpoints, *callbacks):
            self.add_callback(callback)
        latest = checkpoints.latest()
        if latest and not (self.is_deepspeed_enabled or _has_fsdp_copy(latest)):
            _load_weights(self.model, latest)  # Now, since `train` shards the model.
        self.train(resume_from_checkpoint=latest and str(latest))

    def save_checkpoint(self) -> None:
        """Of the last update. Gradients gathered since then are not part of it."""
        self._save_checkpoint(self.model, None)

    def save_model(self, output_dir: str, _internal_call: bool = False) -> None:
        if self.is_fsdp_enabled:  # Trainer would write nothing for a sharded state_dict_type.
            self._save(output_dir, state_dict=self.accelerator.get_state_dict(self.model))
        else:
            super().save_model(output_dir, _internal_call)

    def _save_checkpoint(self, model: Any, trial: None) -> None:
        with self._checkpoints.writing(self.state.global_step):
            super()._save_checkpoint(model, trial)

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        if not self.is_fsdp_enabled:
            super()._save_optimizer_and_scheduler(output_dir)
            return
        # Trainer would write the weights a second time here.
        plugin = self.accelerator.state.fsdp_plugin
        save_fsdp_optimizer(plugin, self.accelerator, self.optimizer, self.model, output_dir)
        if self.args.should_save:
            torch.save(self.lr_scheduler.state_dict(), Path(output_dir, SCHEDULER_NAME))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        """Take the rate from today's schedule: a run whose rate had decayed to 0 may have been extended."""
        super()._load_optimizer_and_scheduler(checkpoint)
        schedule = self.lr_scheduler
        if isinstance(schedule, torch.optim.lr_scheduler.LambdaLR):
            schedule.last_epoch -= 1
            with warnings.catch_warnings(action="ignore"):  # That no update has come before this.
                schedule.step()

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        if _has_fsdp_copy(Path(resume_from_checkpoint)):
            super()._load_from_checkpoint(resume_from_checkpoint, model)


def _has_fsdp_copy(checkpoint: Path) -> bool:
    """Older checkpoints hold the weights in FSDP's own format, and some hold them in no other."""
    return any(checkpoint.glob(f"{FSDP_MODEL_NAME}*"))


def _load_weights(model: Any, checkpoint: Path) -> None:
    if isinstance(model, peft.PeftModel):
        model.load_adapter(str(checkpoint), model.active_adapter, is_trainable=True, torch_device="cpu")
    else:
        # Not from the file directly: a mixture of experts has other names there than in memory.
        with MODEL_BUILDING:
            saved = type(model).from_pretrained(checkpoint, dtype=model.dtype)
        model.load_state_dict(saved.state_dict())
