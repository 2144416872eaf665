# The paper's recipe, on Mind2Web's training split. The reward is the share of right steps.
# For `jitmem launch`, name one-gpu.yaml or node.yaml after it. For `jitmem train`, add train.bank and executor.base_url.
env:
  name: mind2web
executor:
  model: vllm:Qwen/Qwen3-8B
curator:
  model: hf:Qwen/Qwen3-8B
  max_tokens: 4096
memory:
  store: all  # Few episodes are right at every step, and the others still show what the person did.
train:
  steps: 100
  tasks_per_step: 32
  group_size: 8
  learning_rate: 1.0e-6
  warmup_steps: 5
  kl: 0.001
