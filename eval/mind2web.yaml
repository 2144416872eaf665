# Mind2Web's three test splits. Every memory is built from the training split, and then frozen.
# A task takes up to 13 calls for each of its steps, so try --dry-run first. docs/mind2web.md explains the pools.
out: runs/mind2web
curator:
  model: hf:Qwen/Qwen3-8B
grid:
  benchmarks:
    task: ../envs/mind2web-task.yaml
    website: [../envs/mind2web-website.yaml, {pools_of: task}]
    domain: [../envs/mind2web-domain.yaml, {pools_of: task}]
  executors:
    qwen3-8b: executors/qwen3-8b.yaml
    gpt-5.4: executors/gpt-5.4.yaml
  pools:
    # The executor's own episodes. The judge admits those in which it finds at least half of the steps right.
    own: {env.split: train, memory.labels: judge}
    # The recorded actions of Mind2Web's annotators.
    human: {env.split: train, executor.model: "scripted:expert"}
  variants:
    none: {memory.method: none}
    rag: {pool: own, memory.frozen: true, memory.method: rag}
    jitmem: {like: rag, memory.method: jitmem}
    reasoningbank: {like: rag, memory.method: reasoningbank}
    memp: {like: rag, memory.method: memp}
    # A rejected episode still shows what the person did at most of its steps.
    rag-all: {like: rag, memory.store: all}
    jitmem-all: {like: jitmem, memory.store: all}
    rag-human: {like: rag, pool: human}
    jitmem-human: {like: jitmem, pool: human}
