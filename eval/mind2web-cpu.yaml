# A small frozen grid on a CPU, to see that everything runs. docs/mind2web.md has the commands.
# The executor is held to clicking one of five candidates, so its scores compare with no published ones.
out: runs/mind2web-cpu
seeds: [0]
env: {name: mind2web, options: {top_k: 5}, limit: 12}
executor: {model: "hf:HuggingFaceTB/SmolLM2-135M-Instruct", style: transcript}
curator: {model: "hf:HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens: 48}
grid:
  pools:
    human: {env.split: train, executor.model: "scripted:expert"}
  variants:
    none: {memory.method: none}
    rag: {pool: human, memory.frozen: true, memory.method: rag}
    jitmem: {like: rag, memory.method: jitmem}
