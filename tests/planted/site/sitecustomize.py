"""Installs the made-up GPU as soon as a job has imported its framework, so that no job has to name it."""

import importlib
import sys
from importlib.machinery import PathFinder


class AfterImport:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name not in ("torch", "jax") or not (spec := PathFinder.find_spec(name, path)):
            return None
        execute = spec.loader.exec_module

        def execute_and_install(module):
            execute(module)
            importlib.import_module(f"made_up_cuda.for_{name}").install()

        spec.loader.exec_module = execute_and_install
        return spec


sys.meta_path.insert(0, AfterImport)
