"""The receiving end of gpuwhy.client."""
