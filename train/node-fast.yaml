# Goes after train/node.yaml. Three steps are in play at once, so the executors work while the curator updates.
# Never run on a GPU. docs/faster.md says what it changes.
#   jitmem launch train/alfworld.yaml train/node.yaml train/node-fast.yaml out=runs/curator
train:
  lag: 2
executor:
  concurrency: 768  # Three steps of 256 episodes.
