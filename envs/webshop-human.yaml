# The 13 human goals among the 1,000 products. All of them fall in the test split.
env:
  name: webshop
  options:
    goals: human
