def printable(text: str) -> str:
    """Names from jobs, mounts and drivers may hold any bytes. What is not printable text shows as an escape."""
    if text.isprintable():
        return str(text)
    return "".join(each if each.isprintable() else _escape(each) for each in text)


def _escape(character: str) -> str:
    is_raw_byte = "\udc80" <= character <= "\udcff"
    return f"\\x{ord(character) - 0xDC00:02x}" if is_raw_byte else character.encode("unicode_escape").decode()
