name: room
n: 20  # cells on each side
horizon: null  # 2 n
walls:  # places are shares of the side
  - {at: 0.35, doors: [0.2, 0.8]}
  - {at: 0.65, doors: [0.5]}
door_width: 0.12
margin: 0.2  # the crowd starts in this share of the room on the left, and makes for as much on the right
stall: 0.1  # the chance that a move fails
aversion: 0.3  # the cost of standing as densely as at the start; being short of the far side costs 1
move_cost: 0.1
gamma: 1.0
lam: 0.001
