"""`python -m handrail`."""

import sys

if not sys.flags.safe_path:
    # That is the current folder, whose own yaml.py or json.py would be taken for the library.
    del sys.path[0]

from handrail.cli.main import main

sys.exit(main())
