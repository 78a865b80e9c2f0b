"""Usage: compare.py LIBRARY
Holds the frames that Koine reads against the interpreter's own account. Runs on Python 3.6 too."""

import ctypes
import sys
import threading

# ctypes gives up the GIL around a call, as mpi4py does.
library = ctypes.CDLL(sys.argv[1])
library.frames_of.argtypes = [ctypes.c_ulong]
library.frames_of.restype = library.caller_outside.restype = ctypes.c_char_p
compared = []


def describe(frame):
    lines = []
    while frame:
        code = frame.f_code
        file = code.co_filename.encode("utf-8", "surrogateescape")[-383:]
        lines.append(b"%s:%d:%s" % (file, frame.f_lineno, code.co_name.encode()))
        frame = frame.f_back
    return lines


def check():
    own = threading.get_ident()
    read, expected = library.frames_of(own).splitlines(), describe(sys._getframe())
    assert read == expected, (read, expected)
    read, expected = library.caller_outside(b"/elsewhere/MPI.so"), describe(sys._getframe())[0]
    assert read.strip() == expected, (read, expected)
    compared.append(own)


def run(source, file):
    exec(compile(source, file, "exec"), {"check": check, "library": library})


class Made:
    def __init__(self):
        check()


def generate():
    for _ in range(2):
        yield check()


def shapes():
    """After some rounds the interpreter specialises the code."""
    for _ in range(50):
        Made()
        list(generate())
        sorted([1], key=lambda _: [check() for _ in "a"])
        try:
            raise ValueError
        except ValueError:
            check()
        finally:
            max(1,
                2,
                check() or 3)


def blocked_thread():
    started, held = threading.Event(), threading.Lock()

    def wait():
        started.set() or held.acquire()

    with held:
        thread = threading.Thread(target=wait)
        thread.start()
        started.wait()
        while sys._current_frames()[thread.ident].f_code is not wait.__code__:
            thread.join(0.001)
        read = library.frames_of(thread.ident).splitlines()
        assert read == describe(sys._current_frames()[thread.ident]), read
    thread.join()
    assert library.frames_of(1) == b""


def passed_over():
    space = {"library": library}
    exec(compile("def call(): return library.caller_outside(b'/p/MPI.so')", "/p/util.py", "exec"),
         space)
    read, expected = space["call"](), describe(sys._getframe())[0]
    assert read.strip() == expected, (read, expected)


shapes()
# With no GIL, a second thread runs a copy of the bytecode.
second = threading.Thread(target=shapes)
second.start()
second.join()
assert compared.count(second.ident) == 300
blocked_thread()
passed_over()
for gap in (1, 2, 3, 127, 128, 300, 5000):
    run("for _ in 'ab':" + "\n" * gap + " x = [_ + _ for _ in 'a']; check()\n" * 40, "gaps.py")
for name in ("caf\xe9.py", "\u8a08\u7b97.py", "\U0001f600.py", "raw\udcff.py", "a/" * 300 + "z.py"):
    run("def gr\xf6\xdfe():\n check()\ngr\xf6\xdfe()", name)
print("agree")
