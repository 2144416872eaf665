# Not in the paper. It gets the settings of the paper's other API executors.
executor:
  model: anthropic:claude-sonnet-4-6
