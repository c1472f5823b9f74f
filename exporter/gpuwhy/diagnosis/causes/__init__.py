"""The rules, in one module for each subsystem. `procedure.py` puts them in order."""
