"""Prints the folder of MicroPython's type stubs. They shadow CPython's, so they stay out of the venv."""

from rigs import cache

if __name__ == "__main__":
    print(cache.package("micropython-rp2-stubs==1.25.0.post3", "micropython-stdlib-stubs==1.29.0.post2"))
