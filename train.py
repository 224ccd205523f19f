"""Run an experiment: `python train.py humanoid-quick`. The same as `simgym train`."""

import sys

from simgym.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
