# The parts beyond the paper that suit a task of one step, against plain JitMem, with SmolLM2 in both roles.
# docs/beyond.md has the commands and the result.
out: runs/beyond-banking77
env: {split: test, limit: 600}
seeds: [0]  # Every model here is greedy.
memory: {init: runs/banking77/pool, frozen: true}
train: {steps: 30, validation_tasks: 0, save_every: 30}
batch_size: 500  # The bank is frozen, so this only speeds up reading the pool.
grid:
  benchmarks:
    banking77: [../envs/dataset-banking77.yaml, ../train/banking77.yaml]
  executors:
    135m: {executor.model: "hf:HuggingFaceTB/SmolLM2-135M-Instruct"}
  curators:
    plain: {}
    abstain: {memory.abstain: true, train.reward.payload_tokens: -0.01}
    learned: {memory.retriever: learned}
    valued: {memory.retriever: valued}
  variants:  # Each curator's card turns its part on.
    plain: {curator.model: "trained:plain", curator.temperature: 0}
    abstain: {like: plain, curator.model: "trained:abstain"}
    learned: {like: plain, curator.model: "trained:learned"}
    valued: {like: plain, curator.model: "trained:valued"}
