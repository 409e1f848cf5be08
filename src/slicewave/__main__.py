"""`python -m slicewave` is the `slicewave` command."""

from slicewave.cli.main import main

if __name__ == "__main__":
    main()
