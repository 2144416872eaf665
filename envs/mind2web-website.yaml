# Mind2Web's 177 tasks on new websites in the training split's domains.
env:
  name: mind2web
  split: test_website
calibrate:
  metric: score  # Whole successes are too rare to tell settings apart.
