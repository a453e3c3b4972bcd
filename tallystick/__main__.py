import sys

from tallystick._cli.main import main

sys.exit(main())
