# The test of train/webshop-cpu.yaml. docs/webshop-on-cpu.md has the commands and the result.
# It plays the development goals. Choose settings on those, and only then add env.split=test and another out.
out: runs/webshop-cpu/dev
env: {name: webshop, split: dev, limit: 100, max_steps: 6}
seeds: [0]  # Every model here is greedy.
executor: {model: "hf:HuggingFaceTB/SmolLM2-135M-Instruct", style: transcript, temperature: 0}
curator: {model: "hf:HuggingFaceTB/SmolLM2-135M-Instruct", temperature: 0, max_tokens: 48}
memory: {init: runs/webshop-cpu/pool, frozen: true, k: 3}
batch_size: 500  # The bank is frozen, so this only speeds up reading the pool.
grid:
  variants:
    # A curator plans the clicks, and the executor is shown them as one worked example.
    untrained: {prompts: jitmem/prompts/clicks}
    trained: {like: untrained, curator.model: "hf:runs/webshop-cpu/curator"}
    # With no curator, the same example holds the closest visit's clicks.
    closest: {like: untrained, memory.method: rag, memory.k: 1}
    # The closest visit itself. In these two variants, the executor is shown every page.
    raw-k1: {memory.method: rag, memory.k: 1}
    none: {memory.method: none}
