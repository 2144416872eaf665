# The paper's staged refresh: rebuild the bank with the curator at step 100, and train for 50 more.
train:
  steps: 150
  refresh_bank_at: [100]
