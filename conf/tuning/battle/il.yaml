defaults:
  - mfq
