# Two updates on each step's briefings. The episodes are paid for once, and train.clip bounds the second update.
train:
  trl:
    num_iterations: 2
