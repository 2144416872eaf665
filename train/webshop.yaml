# The paper's WebShop recipe. Add train.bank, and serve the executor first: vllm serve Qwen/Qwen3-8B
env:
  name: webshop
  options:
    search_guidance: true
executor:
  model: vllm:Qwen/Qwen3-8B
  base_url: http://127.0.0.1:8000/v1
  concurrency: 256
curator:
  model: hf:Qwen/Qwen3-8B
  max_tokens: 4096
train:
  steps: 100
  tasks_per_step: 32
  group_size: 8
  learning_rate: 1.0e-6
  warmup_steps: 5
  kl: 0.001
