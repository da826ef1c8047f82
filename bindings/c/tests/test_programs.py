"""Runs the C tests. They print only when they fail, and the library never does."""

from harness import BUILD, CC, SOURCE, CellTest


class Programs(CellTest):
    def test_fork_with_the_static_library(self):
        program = self.folder / "test_fork"
        self.succeed(
            *(*CC, "-DCHUBBY_STATIC", "-I", SOURCE / "include", SOURCE / "tests/test_fork.c"),
            *(BUILD / "lib/libchubby.a", "-pthread", "-o", program),
        )
        self.succeed(program, quiet=True)


def add_test(name):
    def test(self):
        self.succeed(BUILD / "c/tests" / name, str(self.cell.process.pid), quiet=True)

    setattr(Programs, name, test)


for source in (SOURCE / "tests").glob("test_*.c"):
    add_test(source.stem)
