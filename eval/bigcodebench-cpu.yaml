# A small frozen grid on a CPU, to see that everything runs. docs/bigcodebench.md has the command.
out: runs/bigcodebench-cpu
seeds: [0]  # The executor is greedy.
env: {split: hard, limit: 8}
grid:
  benchmarks:
    bigcodebench: ../envs/bigcodebench-cpu.yaml
  executors:
    smollm2-135m: {executor.model: "hf:HuggingFaceTB/SmolLM2-135M-Instruct"}
  pools:
    own: {env.split: train, env.limit: 32}
  variants:
    # So small a model passes few tasks, so its failures are retrieved too.
    rag: {pool: own, memory.frozen: true, memory.store: all, memory.method: rag}
    none: {memory.method: none}
    jitmem: {like: rag, memory.method: jitmem}
