# As in the paper: temperature 1, 4,096 output tokens, and no search guidance. It always thinks, within those tokens.
executor:
  model: gemini:gemini-2.5-pro
