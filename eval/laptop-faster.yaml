# Trains train/laptop.yaml three ways, with three seeds each, and tests the curators. docs/faster.md has the result.
out: runs/laptop-faster
env: {split: valid_seen}
seeds: [0]
memory: {init: runs/expert, frozen: true}
train: {bank: runs/expert/bank.db, validate_every: 30}
batch_size: 500  # The bank is frozen, so this only speeds up reading the pool.
grid:
  benchmarks:
    alfworld: ../train/laptop.yaml
  executors:
    searcher: {executor.model: "scripted:searcher"}
  curators:
    plain: {seeds: [0, 1, 2]}
    lag-2: {seeds: [0, 1, 2], train.lag: 2}
    chosen: {seeds: [0, 1, 2], train.candidates: 8, train.steps: 30}
  variants:
    plain: {curator.model: "trained:plain"}
    lag-2: {curator.model: "trained:lag-2"}
    chosen: {curator.model: "trained:chosen"}
