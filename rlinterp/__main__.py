"""``python -m rlinterp``."""

from rlinterp.cli import main

main()
