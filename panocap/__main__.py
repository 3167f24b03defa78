"""`python -m panocap`."""

import sys

from panocap.cli import main

sys.exit(main())
