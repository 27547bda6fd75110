"""``python -m widemargin``."""

import sys

from widemargin._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
