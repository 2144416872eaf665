# The paper's ALFWorld test: valid_seen, streamed from an empty bank in 3 task orders.
# Add executor.model and curator.model, or memory.method=none for the baseline.
env:
  name: alfworld
  split: valid_seen
  max_steps: 30
seeds: [0, 1, 2]
batch_size: 10
