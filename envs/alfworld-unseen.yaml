# The 134 test games in rooms that training never sees. Layer it after a recipe from eval/.
env:
  name: alfworld
  split: valid_unseen
