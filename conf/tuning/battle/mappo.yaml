sharing: {weight: 0, after: 0, warm_up: 0, blind: false}  # as the learner sets them, so that no label shows them
entropy: {start: 0.02, end: 0.002}
