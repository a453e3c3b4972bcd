import sys

from tallystick.cli.main import main

sys.exit(main())
