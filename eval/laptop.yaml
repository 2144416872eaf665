# The test of train/laptop.yaml. docs/laptop.md has the commands and the result.
out: runs/laptop-test
env: {split: valid_seen, max_steps: 12}
memory: {init: runs/expert, frozen: true, k: 8}
curator: {model: "hf:HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens: 24}
prompts: jitmem/prompts/tiny
batch_size: 500  # The bank is frozen, so this only speeds up reading the pool.
grid:
  executors:
    searcher: {executor.model: "scripted:searcher"}
    smollm2:
      executor: {model: "hf:HuggingFaceTB/SmolLM2-135M-Instruct", style: transcript, temperature: 0}
      seeds: [0]
      env: {limit: 36}  # An episode takes it about 10 seconds of a core.
  variants:
    untrained: {}
    none: {memory.method: none}
    raw: {memory.method: rag, only: searcher}
    raw-k3: {like: raw, memory.k: 3, only: searcher}
    trained: {curator.model: "hf:runs/laptop"}
    trained-nothing-retrieved: {like: trained, memory.k: 0, only: searcher}
