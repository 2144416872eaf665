# CISPO: a token's ratio is capped as a weight, so clipping drops no token's gradient. No KL term.
train:
  kl: 0
  trl:
    loss_type: cispo
    num_iterations: 2
    epsilon_high: 5.0  # The cap on the ratio itself.
    scale_rewards: group
