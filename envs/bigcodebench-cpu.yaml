# BigCodeBench with SmolLM2 in both roles, on a CPU. It shows that every part works, and such a model passes few tasks.
# It goes after eval/bigcodebench.yaml or train/bigcodebench.yaml: see docs/bigcodebench.md.
env:
  name: bigcodebench
  options: {prefill: true, only_runnable: true}
executor:
  model: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  max_tokens: 192
curator:
  model: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  max_tokens: 32
memory:
  k: 2
prompts: jitmem/prompts/tiny
train:
  tasks_per_step: 4
  group_size: 4
  share_episodes: true  # The executor is greedy.
  learning_rate: 1.0e-5
  warmup_steps: 0
  kl: 0  # For speed: there is then no reference model.
  validation_tasks: 4
