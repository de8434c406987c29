"""`python -m segfcm`."""

import sys

from segfcm.cli import main

if __name__ == "__main__":
    sys.exit(main())
