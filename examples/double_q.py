"""A learner of your own: Double Q-learning. The online network chooses the next action, and the target values it.

python double_q.py
mfrl train plugins=[double_q.py] algo=mfq algo.learner=double_q
"""

import mfrl
from mfrl.learners import QLearner


@mfrl.register("double_q")
class DoubleQ(QLearner):
    def next_value(self, inputs):
        """(rows,): the value of the states that follow the batch's."""
        policy = self.model(inputs).policy
        return (policy * self.target.q(inputs)).sum(1)


if __name__ == "__main__":
    mfrl.train("battle", "algo.learner=double_q", algo="mfq", steps=500_000)
