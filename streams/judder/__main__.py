"""The entry point of ``python -m judder``."""

from judder.cli.main import main

if __name__ == "__main__":
    main()
