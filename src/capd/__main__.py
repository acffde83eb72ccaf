import sys

from capd.cli import main

sys.exit(main())
