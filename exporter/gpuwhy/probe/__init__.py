"""The probe: the client, started inside a job's Python processes by `gpuwhy run`. See `docs/run.md`.

It runs in the job's own Python, from 3.9 on, under the package name `_gpuwhy`. So its imports are relative.
"""
