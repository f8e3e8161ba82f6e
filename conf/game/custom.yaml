name: custom
source: ???  # a Python file or module that defines `game`
