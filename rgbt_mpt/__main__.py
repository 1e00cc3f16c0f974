import sys

from rgbt_mpt.cli.main import main

sys.exit(main())
