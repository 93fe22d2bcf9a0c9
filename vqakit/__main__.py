"""`python -m vqakit`, which is how torchrun starts the commands."""

import sys

from vqakit.cli import main

sys.exit(main())
