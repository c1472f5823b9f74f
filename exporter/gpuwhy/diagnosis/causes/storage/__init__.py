"""Explains why threads wait for files, or spend their time on saving."""

from gpuwhy.diagnosis.causes.storage.blocked import blocked_on_reads, blocked_on_writes
from gpuwhy.diagnosis.causes.storage.checkpoints import may_be_saving, may_save, saves, serializing

__all__ = ["blocked_on_reads", "blocked_on_writes", "may_be_saving", "may_save", "saves", "serializing"]
