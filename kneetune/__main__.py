"""`python -m kneetune` is `kneetune`."""

import sys

from kneetune.cli.main import main

sys.exit(main())
