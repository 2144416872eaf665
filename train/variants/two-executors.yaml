# Not in the paper: a quarter of the groups are played by GPT-5.4, and the rest by the recipe's executor.
train:
  mix:
    gpt:
      weight: 0.3333
      executor:
        model: openai:gpt-5.4
