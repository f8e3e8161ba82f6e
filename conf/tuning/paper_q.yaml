# @package _global_
algo:
  reuse: 2.0
  replay: 156  # 80,000 transitions for each army
  target_rate: 0.005
  temperature: {start: 1.0, end: 0.01}
