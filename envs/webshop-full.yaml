# The original benchmark: 1.18 million products and human goals. Fetch it with: jitmem data get webshop --full
env:
  name: webshop
  options:
    catalogue: full
    goals: human
