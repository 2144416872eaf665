# Learning on a CPU, on WebShop, with a language model in both roles. docs/webshop-on-cpu.md has the commands and the result.
env:
  name: webshop
  max_steps: 6
executor:
  model: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  style: transcript
  temperature: 0
curator:
  model: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  max_tokens: 48  # Room for a product, two options and the purchase.
memory:
  k: 3
prompts: jitmem/prompts/clicks
train:
  bank: runs/webshop-cpu/pool/bank.db
  steps: 30
  tasks_per_step: 4
  candidates: 6
  share_episodes: true  # The executor is greedy.
  learning_rate: 1.0e-5
  warmup_steps: 3
  kl: 0  # For speed: there is then no reference model, and groups whose rewards tie are left out of the update.
  validation_tasks: 48
  validate_every: 30
  save_every: 10
