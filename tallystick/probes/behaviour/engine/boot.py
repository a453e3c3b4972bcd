"""Starts a process of the engine: `python boot.py driver|worker|recorder SETTINGS.json`."""

import importlib
import importlib.machinery
import json
import os
import sys
import types

PACKAGE = "_tallystick_probe"

if __name__ == "__main__":
    if sys.hexversion < 0x03090000:
        sys.exit("a probe needs Python 3.9 or later")
    folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    package = sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    package.__path__ = [folder]
    package.__spec__ = importlib.machinery.ModuleSpec(PACKAGE, None, is_package=True)
    role, settings_file = sys.argv[1:]
    del sys.argv[1:]
    with open(settings_file, encoding="utf-8") as stream:
        settings = json.load(stream)
    importlib.import_module(f"{PACKAGE}.{role}").main(settings)
