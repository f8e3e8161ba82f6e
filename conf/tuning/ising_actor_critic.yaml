# @package algo
# The mirror step settles on softmax(Q / entropy), so the entropy's weight is the physical temperature.
field_in_actor: true
mirror: {alpha: 0.1, eta: 0.0}
entropy:
  start: 1.5
  end: ${env.temperature}
  until: 0.7
