# DAPO's loss: a higher upper clip, no KL term, and no loss on briefings that curator.max_tokens cut off.
# It has neither DAPO's dynamic sampling nor its penalty on long replies.
train:
  kl: 0
  trl:
    num_iterations: 2
    epsilon_high: 0.28
    mask_truncated_completions: true
    scale_rewards: group
