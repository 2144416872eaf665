# Mind2Web's 912 tasks in new domains.
env:
  name: mind2web
  split: test_domain
calibrate:
  metric: score  # Whole successes are too rare to tell settings apart.
