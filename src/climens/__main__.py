"""`python -m climens`."""

from climens.cli.main import main

main()
