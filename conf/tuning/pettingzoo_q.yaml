# @package algo
replay: 2048
temperature: {start: 0.05, end: 0.0005}  # a wide span, since the size of the rewards is unknown
