# For eval, after training with webshop-disjoint-train.yaml: goals for products that training never asked for.
env:
  name: webshop
  split: disjoint_test
