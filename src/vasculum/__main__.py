"""`python -m vasculum`, which is also how `torchrun -m vasculum` starts it."""

from vasculum.cli import main

main()
