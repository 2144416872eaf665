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
