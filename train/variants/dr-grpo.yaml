# Dr. GRPO: the sum over tokens is divided by a constant, curator.max_tokens for each briefing. No KL term.
train:
  kl: 0
  trl:
    loss_type: dr_grpo
