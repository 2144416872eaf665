# The paper's training against GPT-5.4. That is 25,600 paid episodes: set executor.prices to see what they cost.
# Layer it last, so that no executor is served.
executor:
  model: openai:gpt-5.4
launch:
  executor_gpus: []
