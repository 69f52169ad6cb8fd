"""`python -m klados`."""

from klados.cli import main

if __name__ == "__main__":
    main()
