from fortran.compilers import builder  # noqa: F401
