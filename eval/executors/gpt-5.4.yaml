# As in the paper: temperature 1, 4,096 output tokens, and no search guidance.
# The paper names no reasoning effort, so the API's default applies.
executor:
  model: openai:gpt-5.4
