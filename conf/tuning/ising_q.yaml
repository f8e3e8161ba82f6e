# @package algo
replay: 64
temperature:
  start: 1.5
  end: ${env.temperature}
  until: 0.7
