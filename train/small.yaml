# A first training on your own tasks, which a CPU can do. It plays up to 720 episodes.
# With a GPU, choose a larger curator, such as hf:Qwen/Qwen3-1.7B, and more steps.
curator:
  model: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  max_tokens: 48
train:
  steps: 20
  tasks_per_step: 4
  learning_rate: 1.0e-5
  warmup_steps: 2
  kl: 0  # For speed: there is then no reference model.
  validation_tasks: 16
  validate_every: 5
