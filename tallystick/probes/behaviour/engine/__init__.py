"""The part of the probe that runs in the project's own interpreter.

It needs Python 3.9 and the standard library only. `boot` loads it under a name of its own, so its
imports are relative. The driver never runs the project's code: workers and the recorder do, once
they are contained.
"""
