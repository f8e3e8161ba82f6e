cpu:
  agents: 15600  # a wave has a fixed cost, and these games are short enough for twice the worlds
  budgets: [15000000, 60000000]  # in agent-steps of one process. Outside this range, the sizes follow the budget
