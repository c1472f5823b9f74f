"""What gpuwhy knows of libraries, and the advice that it gives. See `docs/diagnosis.md`."""
