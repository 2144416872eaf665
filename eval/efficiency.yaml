# Tokens and steps for each task. The published tokens are the executor's alone; our dollars count every role.
out: runs/paper
curator:
  model: hf:Qwen/Qwen3-8B
grid:
  benchmarks:
    alfworld: alfworld.yaml
  executors:
    gpt-5.4: executors/gpt-5.4.yaml
  variants:
    none: {memory.method: none}
    reasoningbank: {memory.method: reasoningbank}
    untrained: {}
    trained: curators/trained.yaml
  published: published.yaml
