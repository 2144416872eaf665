# Learning on a CPU, with a language model in both roles. It goes after envs/dataset-banking77.yaml: see docs/banking77.md.
executor:
  model: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  style: transcript
  temperature: 0
curator:
  model: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  max_tokens: 10  # Room for the longest topic.
memory:
  k: 6
prompts: jitmem/prompts/suggest
train:
  bank: runs/banking77/pool/bank.db
  steps: 60
  tasks_per_step: 8
  candidates: 6
  share_episodes: true  # The executor is greedy.
  learning_rate: 1.0e-5
  warmup_steps: 3
  kl: 0  # For speed: there is then no reference model, and groups whose rewards tie are left out of the update.
  validation_tasks: 100
  validate_every: 20
  save_every: 20
