# The protocol of Agent Workflow Memory: one call for each step. Its scores do not compare with the official ones.
env:
  name: mind2web
  options:
    protocol: one_call
