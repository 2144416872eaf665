# The paper's WebShop test: 500 synthetic goals on 1,000 products, streamed from an empty bank in 3 task orders.
# Add executor.model and curator.model. The presets in eval/executors hold the paper's settings.
env:
  name: webshop
  split: test
  max_steps: 30
seeds: [0, 1, 2]
batch_size: 10
