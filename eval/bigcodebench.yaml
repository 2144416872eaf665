# BigCodeBench-Hard with the Instruct prompt: one greedy turn for each of its 148 tasks, starting from an empty bank.
# Add executor.model and curator.model. For Memory Tax's protocol, add memory.init=POOL and memory.frozen=true.
env:
  name: bigcodebench
  split: hard
seeds: [0, 1, 2]
batch_size: 10
