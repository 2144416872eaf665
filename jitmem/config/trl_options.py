"""The arguments of TRL's GRPOConfig that `train.trl` refuses, each with its reason."""

from collections.abc import Mapping
from typing import Any

CLIPPING_LOSSES = ("dapo", "grpo", "dr_grpo", "bnpo", "luspo")


def _each(names: str, reason: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), reason)


_BIASED = "it changes what is sampled, which would bias the gradient"

RESERVED = {
    **_each("min_p repetition_penalty generation_kwargs temperature top_p top_k", _BIASED),
    **_each("chat_template_kwargs", "the prompt has to be evaluation's. See curator.thinking"),
    **_each(
        "generation_batch_size steps_per_generation gradient_accumulation_steps",
        "each update uses all the briefings of a step. Set train.tasks_per_step, or "
        "train.trl.num_iterations for several updates on them",
    ),
    **_each("per_device_train_batch_size auto_find_batch_size", "train.micro_batch decides it"),
    **_each("max_steps num_train_epochs", "train.steps decides how long a run is"),
    **_each("shuffle_dataset seed", "train.seed decides the order of the tasks"),
    **_each("save_strategy save_steps", "train.save_minutes and train.save_every decide when to save"),
    **_each("ignore_data_skip save_only_model", "a resume would not continue the same run"),
    **_each("eval_strategy", "train.validate_every decides when to validate"),
    **_each("logging_steps", "metrics.jsonl needs a row for every step"),
    **_each("output_dir", "out decides it"),
    **_each("learning_rate", "train.learning_rate decides it"),
    **_each("warmup_steps", "train.warmup_steps decides it"),
    **_each("num_generations", "train.group_size decides it"),
    **_each("beta", "train.kl decides it"),
    **_each("epsilon", "train.clip decides it"),
    **_each("max_completion_length", "curator.max_tokens decides it"),
}
"""Refused with any value."""

_MISLEADING = {
    **_each("vllm_structured_outputs_regex", _BIASED),
    **_each(
        "do_eval do_predict eval_steps eval_delay eval_on_start eval_accumulation_steps "
        "eval_do_concat_batches eval_use_gather_object per_device_eval_batch_size num_generations_eval "
        "prediction_loss_only include_for_metrics batch_eval_metrics bf16_full_eval fp16_full_eval",
        "TRL's evaluation never runs. See train.validate_every and train.validation_tasks",
    ),
    **_each(
        "load_best_model_at_end metric_for_best_model greater_is_better",
        "the curator with the best validation is always kept, in OUT/best",
    ),
    **_each("logging_strategy", RESERVED["logging_steps"]),
    **_each(
        "resume_from_checkpoint restore_callback_states_from_checkpoint",
        "the same command resumes by itself. To begin a new run from a checkpoint, name it in curator.model",
    ),
    **_each("enable_jit_checkpoint", "SIGTERM already saves a checkpoint"),
    **_each("save_on_each_node", "all the nodes have to share one out"),
    **_each("data_seed train_sampling_strategy length_column_name", RESERVED["seed"]),
    **_each("label_smoothing_factor label_names average_tokens_across_devices", "GRPO's loss never reads it"),
    **_each("router_aux_loss_coef", "the loss has no term for balancing a mixture of experts"),
    **_each("max_tool_calling_iterations", "the curator calls no tools"),
    **_each("pad_to_multiple_of", "each pass drops its padding"),
    **_each("parallelism_config", "each process has to take its own share of the tasks. See train.trl.fsdp"),
}


def misleading(trl: Mapping[str, Any]) -> dict[str, str]:
    """Those that would not do what their names say, in a run with this `train.trl`. Defaults may be given."""
    loss, found = trl.get("loss_type", "dapo"), dict(_MISLEADING)

    def only_with(is_there: object, need: str, names: str) -> None:
        if not is_there:
            found.update(_each(names, f"it does nothing without {need}"))

    def only_with_flag(flag: str, names: str) -> None:
        only_with(trl.get(flag), f"train.trl.{flag}=true", names)

    only_with(loss in CLIPPING_LOSSES, "a loss_type that clips, such as dapo", "delta")
    only_with(loss in (*CLIPPING_LOSSES, "cispo"), "a loss_type that bounds the ratio", "epsilon_high")
    only_with(loss == "sapo", "train.trl.loss_type=sapo", "sapo_temperature_neg sapo_temperature_pos")
    only_with(
        loss == "vespo",
        "train.trl.loss_type=vespo",
        "vespo_k_pos vespo_k_neg vespo_lambda_pos vespo_lambda_neg",
    )
    only_with_flag("sync_ref_model", "ref_model_mixup_alpha ref_model_sync_steps")
    only_with_flag(
        "use_adaptive_entropy", "entropy_coef_min entropy_coef_max entropy_coef_delta entropy_target"
    )
    only_with_flag("use_vllm", "vllm_importance_sampling_correction")
    only_with_flag(
        "vllm_importance_sampling_correction",
        "vllm_importance_sampling_mode vllm_importance_sampling_cap "
        "vllm_importance_sampling_clip_min vllm_importance_sampling_clip_max",
    )
    only_with(
        (trl.get("fsdp") or trl.get("deepspeed")) and not trl.get("use_vllm"),
        "TRL's own sampler, which serves only sharded weights with no vLLM",
        "cache_implementation use_transformers_paged use_transformers_continuous_batching "
        "transformers_continuous_batching_config",
    )
    return found
