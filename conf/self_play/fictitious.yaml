# Opponents come from the running average of past selves, whose renewal is the paper's beta.
past_share: 0.125
renewal: 0.1
