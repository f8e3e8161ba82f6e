# @package algo
learner: q
temperature_unit: null  # reward, or spread: that of the returns. null: reward if you set a temperature
