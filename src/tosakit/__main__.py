"""`python -m tosakit`."""

from tosakit.cli.main import main

main()
