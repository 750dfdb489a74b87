"""What host and board must agree on. Everything here runs on both CPython and MicroPython."""
