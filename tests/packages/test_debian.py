"""The deb and the wheel on Debian 11."""

from hosts import ELECTION, DebianTest, release_compiler, run


class Amd64(DebianTest):
    arch = "amd64"

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        run(*cls.launcher, "apt-get", "install", "-y", cls.deb)

    def shell(self, script):
        return self.succeed("sh", "-ec", script)

    def test_election(self):
        self.shell("cd /work; cc election.c $(pkg-config --cflags --libs chubby) -pthread -o election")
        self.check_election("/work/election")

    def test_election_with_the_static_library(self):
        self.shell("cd /work; cc election.c -l:libchubby.a -pthread -o static")
        self.check_election("/work/static")

    def test_wheel(self):
        self.shell(f"python3 -m venv /work/venv; /work/venv/bin/pip install --no-index {self.wheel}")
        self.assertEqual(self.succeed("/work/venv/bin/chubby", "--version"), self.chubby("--version"))
        self.check_python("/work/venv/bin/python")

    def test_command_holds_a_lock(self):
        holders = self.chubby("lock", "--note", "mine", "/job", "--", "chubby", "holders", "/job")
        self.assertIn("mine", holders)

    def test_a_package_that_links_the_library_depends_on_it(self):
        version = self.succeed("dpkg-deb", "--field", self.deb, "Version").strip()
        depends = self.shell(
            f"cd {self.scratch()}; mkdir debian; touch debian/control;"
            "cc /work/election.c -lchubby -pthread -o app; dpkg-shlibdeps -O app"
        )
        self.assertIn(f"chubby (>= {version})", depends)

    def test_the_loader_hears_of_installing_and_removing(self):
        self.assertIn("libchubby.so.1", self.succeed("ldconfig", "-p"))
        self.succeed("dpkg", "--purge", "chubby")
        self.addCleanup(self.succeed, "dpkg", "--install", self.deb)
        self.assertNotIn("libchubby", self.succeed("ldconfig", "-p"))


class Arm64(DebianTest):
    """A program under QEMU cannot start another for arm64, so this host's tools unpack and compile."""

    arch = "arm64"

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        run("dpkg-deb", "--extract", f"{cls.root}{cls.deb}", cls.root / "deb")
        run("cp", "-a", cls.root / "deb/usr", cls.root)

    def check_election_with(self, library):
        program, usr = f"{self.scratch()}/election", self.root / "deb/usr"
        flags = f"-I{usr}/include", f"-L{usr}/lib", library, "-pthread"
        run(*release_compiler(self.arch), ELECTION, *flags, "-o", f"{self.root}{program}")
        self.check_election(program)

    def test_election(self):
        self.check_election_with("-lchubby")

    def test_election_with_the_static_library(self):
        self.check_election_with("-l:libchubby.a")

    def test_wheel(self):
        # A virtual environment would get its pip from these, by starting another Python.
        wheels = (self.root / "usr/share/python-wheels").iterdir()
        self.env["PYTHONPATH"] = ":".join(f"/{wheel.relative_to(self.root)}" for wheel in wheels)
        install = "install", "--no-index", "--no-compile", "--target", "/work/site", self.wheel
        self.succeed("/usr/bin/python3", "-m", "pip", *install)
        self.env["PYTHONPATH"] = "/work/site"
        self.check_python("/usr/bin/python3")
