"""The agreement protocol, under the simulator of protocol.c."""

import re
import subprocess
from math import perm


def test_survivors_agree_in_every_order_of_deaths(koine):
    output = subprocess.run([koine.program("fault/protocol"), "60", "1"], text=True, check=True,
                            stdout=subprocess.PIPE).stdout
    orders, runs, with_absentees = map(int, re.findall(r"\d+", output))
    assert orders == sum(perm(size, dead) for size in range(1, 6) for dead in range(size + 1))
    assert runs / 4 < with_absentees < runs * 3 / 4
