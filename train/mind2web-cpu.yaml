# One training step on a CPU, to see that everything runs. docs/mind2web.md has the commands.
env:
  name: mind2web
  options:
    top_k: 5
executor:
  model: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  style: transcript
  temperature: 1  # When greedy, this model barely heeds a briefing, and most groups would tie.
curator:
  model: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  max_tokens: 24
train:
  steps: 1
  tasks_per_step: 8
  group_size: 4
  warmup_steps: 0
  kl: 0  # For speed: there is then no reference model.
  validation_tasks: 2
