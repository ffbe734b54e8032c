"""`python -m slatebandit`."""

from slatebandit.cli import main

if __name__ == "__main__":
    main()
