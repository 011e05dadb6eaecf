"""`python -m lpmdp.validation.cli` is the `lpmdp` command."""

from lpmdp.validation.cli import main

main()
