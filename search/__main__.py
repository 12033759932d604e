"""`python -m search` is `kneetune`."""

import sys

from search.cli import main

sys.exit(main())
