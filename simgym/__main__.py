"""`python -m simgym`: the same as the `simgym` command."""

from simgym.cli import main

if __name__ == "__main__":
    main()
