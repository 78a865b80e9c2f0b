"""Koine declares what it uses of libdw, which must be what libdw's own headers say."""

import re

from harness import SOURCE, assert_healthy


def test_declarations(koine, tmp_path):
    header = (SOURCE / "src/debug/elfutils.h").read_text()
    own = header.partition("#ifndef _LIBDWFL_H")[2].partition("#endif")[0]
    values = re.findall(r"^ +(DW\w+) =", own, re.M)
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", own, re.S):
        values.append(f"sizeof({name})")
        plain = re.sub(r"\(\*(\w+)\)\(.*?\)", r"\1", body, flags=re.S)
        values += [f"offsetof({name}, {member})" for member in re.findall(r"(\w+)[,;]", plain)]
    assert "DW_AT_name" in values and "offsetof(Dwarf_Die, cu)" in values
    source = """
        #ifdef REAL
        #include <dwarf.h>
        #include <elfutils/libdwfl.h>
        #endif
        #include <stdio.h>
        #include "debug/elfutils.h"
        #ifdef REAL
        #define SAME(result, name, parameters) \\
            _Static_assert(__builtin_types_compatible_p(typeof(name), result parameters), #name);
        KN_ELFUTILS_FUNCTIONS(SAME)
        #endif
        int main(void) {""" + "".join(f'printf("{value} %ld\\n", (long){value});\n'
                                      for value in values) + "}"

    def output(*flags):
        assert_healthy(koine.run("cc", *flags, f"-I{SOURCE}/src", "-xc", "-", "-o",
                                 tmp_path / "values", input=source))
        return koine.run(tmp_path / "values").stdout

    assert output() == output("-DREAL") != ""
