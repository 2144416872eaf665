# The paper's recipe on BigCodeBench's Full minus Hard. It is not tuned for this benchmark, and has not run on a GPU.
# For `jitmem launch`, name one-gpu.yaml or node.yaml after it. For `jitmem train`, add train.bank and executor.base_url.
env:
  name: bigcodebench
  options:
    only_solvable: true  # No briefing can earn a reward on the others.
executor:
  model: vllm:Qwen/Qwen3-8B
curator:
  model: hf:Qwen/Qwen3-8B
  max_tokens: 1024
train:
  steps: 100
  tasks_per_step: 32
  group_size: 8
  learning_rate: 1.0e-6
  warmup_steps: 5
  kl: 0.001
