# Every part beyond the paper at once. Never run on a GPU. docs/beyond.md has the commands, also for one part at a time.
memory:
  abstain: true
  show_opening: true
  rebriefs: 2
  retriever: learned
train:
  reward:
    payload_tokens: -0.0001  # A briefing of 500 tokens has to add 5 points to be worth giving.
