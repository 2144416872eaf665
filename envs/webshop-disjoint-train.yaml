# For collect and train: goals whose products are in neither disjoint_dev nor disjoint_test.
env:
  name: webshop
  split: disjoint_train
