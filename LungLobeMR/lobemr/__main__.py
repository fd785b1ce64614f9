"""`python -m lobemr`, for interpreters such as PythonSlicer that have no `lobemr` script."""

import sys

from lobemr.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
