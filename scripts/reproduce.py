"""Reproduce both readings. The arguments are those of `pystanbook reproduce`."""

import sys

from pystanbook.cli import main

if __name__ == "__main__":
    sys.exit(main(["reproduce", *sys.argv[1:]]))
