# Each part beyond the paper against plain JitMem, on a CPU. docs/beyond.md has the commands and the result.
# The executor is a script, and the pool holds expert demonstrations.
out: runs/beyond-laptop
env: {split: valid_seen}
memory: {init: runs/expert, frozen: true}
train: {bank: runs/expert/bank.db, steps: 20, validation_tasks: 0, save_every: 20}
batch_size: 500  # The bank is frozen, so this only speeds up reading the pool.
grid:
  benchmarks:
    alfworld: ../train/laptop.yaml
  executors:
    searcher: {executor.model: "scripted:searcher"}
  curators:
    plain: {}
    abstain: {memory.abstain: true, train.reward.payload_tokens: -0.005}
    opening: {memory.show_opening: true}
    rebriefs: {memory.rebriefs: 1}
    learned: {memory.retriever: learned}
    valued: {memory.retriever: valued}
  variants:  # Each curator's card turns its part on.
    plain: {curator.model: "trained:plain"}
    abstain: {curator.model: "trained:abstain"}
    opening: {curator.model: "trained:opening"}
    rebriefs: {curator.model: "trained:rebriefs"}
    learned: {curator.model: "trained:learned"}
    valued: {curator.model: "trained:valued"}
