"""Python runs this at its start, since `gpuwhy run` puts the folder on PYTHONPATH. Every Python can parse it."""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
# The variable keeps the folder, so that the job's children get the probe too.
sys.path[:] = [each for each in sys.path if os.path.abspath(each) != _FOLDER]

# This file hides the job's own of the same name. If there is none, Python ignores the ImportError.
_self = sys.modules.pop(__name__)  # Python 2 would clear this module's names without the reference.
try:
    __import__(__name__)
finally:
    # The probe comes last, so that no import hook of the job's gets ahead of it.
    if sys.hexversion >= 0x03090000 and "_gpuwhy" not in sys.modules:
        try:
            _package = sys.modules["_gpuwhy"] = type(sys)("_gpuwhy")
            _package.__path__ = [os.path.dirname(os.path.dirname(_FOLDER))]
            __import__("_gpuwhy.probe.start").probe.start.start()
        except Exception:  # The report says that the probe was not heard.
            pass
