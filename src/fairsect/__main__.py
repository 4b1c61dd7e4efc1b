import sys

from fairsect.cli import main

sys.exit(main())
