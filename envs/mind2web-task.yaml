# Mind2Web's 252 new tasks on the training split's websites.
env:
  name: mind2web
  split: test_task
calibrate:
  metric: score  # Whole successes are too rare to tell settings apart.
