cpu: {agents: 15600}  # a wave has a fixed cost, and these games are short enough for twice the worlds
