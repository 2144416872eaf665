# The test of train/banking77.yaml. docs/banking77.md has the commands.
# It plays the development tasks. Choose settings on those, and only then add env.split=test and another out.
out: runs/banking77/dev
env: {split: dev}
seeds: [0]  # Every model here is greedy.
executor: {style: transcript, temperature: 0}
curator: {model: "hf:HuggingFaceTB/SmolLM2-135M-Instruct", temperature: 0, max_tokens: 10}
memory: {init: runs/banking77/pool, frozen: true, k: 6}
batch_size: 500  # The bank is frozen, so this only speeds up reading the pool.
grid:
  benchmarks:
    banking77: ../envs/dataset-banking77.yaml
  executors:
    135m: {executor.model: "hf:HuggingFaceTB/SmolLM2-135M-Instruct", env.limit: 1000}
    360m: {executor.model: "hf:HuggingFaceTB/SmolLM2-360M-Instruct", env.limit: 300}
    1.7b: {executor.model: "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct", env.limit: 300}
  variants:
    # A curator suggests a topic, and the executor is shown that as one worked example.
    untrained: {prompts: jitmem/prompts/suggest}
    trained: {like: untrained, curator.model: "hf:runs/banking77/curator-0"}
    trained-seed-1: {like: untrained, curator.model: "hf:runs/banking77/curator-1", only: 135m}
    trained-seed-2: {like: untrained, curator.model: "hf:runs/banking77/curator-2", only: 135m}
    # The paper's two input ablations.
    trained-nothing-retrieved: {like: trained, memory.k: 0, only: 135m}
    trained-task-hidden: {like: trained, memory.show_task: false, only: 135m}
    # With no curator, the same example holds the most common retrieved topic, or the closest request's.
    majority: {like: untrained, memory.method: rag}
    majority-k1: {like: majority, memory.k: 1, only: 135m}
    majority-k12: {like: majority, memory.k: 12, only: 135m}
    # The retrieved requests themselves, each with its topic.
    raw-k6: {memory.method: rag}
    raw-k1: {like: raw-k6, memory.k: 1}
    raw-k3: {like: raw-k6, memory.k: 3, only: 135m}
    raw-k12: {like: raw-k6, memory.k: 12, only: 135m}
    none: {memory.method: none}
    none-topics-listed: {like: none, env.options.show_labels: true}
