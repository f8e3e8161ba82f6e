# Every opponent comes from the running average of past selves, whose renewal is the paper's beta.
past_share: 1.0
renewal: 0.02
seats: 2
