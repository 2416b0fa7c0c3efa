"""`python -m relaxscript`."""

from relaxscript.cli import main

if __name__ == "__main__":
    main()
