"""What the packages tell package managers, against what their library is."""

import re
import tempfile
import unittest
import zipfile
from pathlib import Path

from hosts import MACHINES, package, run


class Amd64(unittest.TestCase):
    arch = "amd64"
    elf_machine = "X86-64"

    def rpm(self, *query):
        return run("rpm", "-qp", *query, package(f"*.{MACHINES[self.arch]}.rpm")).splitlines()

    def deb(self, option, *arguments):
        return run("dpkg-deb", option, package(f"*_{self.arch}.deb"), *arguments).strip()

    def unpacked_rpm(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        rpm = package(f"*.{MACHINES[self.arch]}.rpm")
        run("sh", "-c", 'rpm2archive - <"$0" | tar -xz -C "$1"', rpm, folder.name)
        return Path(folder.name)

    def test_the_rpm_has_programs_for_its_processor(self):
        self.assertEqual(self.rpm("--queryformat", "%{ARCH}"), [MACHINES[self.arch]])
        root = self.unpacked_rpm()
        for program in "bin/chubby", "lib64/libchubby.so.1", "lib64/libchubby.a":
            self.assertIn(self.elf_machine, run("readelf", "--file-header", root / "usr" / program))

    def test_the_rpm_provides_and_requires_what_rpmbuild_would_find(self):
        library = self.unpacked_rpm() / "usr/lib64/libchubby.so.1"
        elfdeps = run("rpm", "--eval", "%{_rpmconfigdir}/elfdeps").strip()
        provides = {each for each in run(elfdeps, "--provides", library).split() if "PRIVATE" not in each}
        self.assertIn("libchubby.so.1()(64bit)", provides)
        self.assertLessEqual(provides, set(self.rpm("--provides")))
        # The newest symbol version stands for the older ones, and the loader comes with libc.
        libraries = set(re.findall(r"(?m)^lib\S+\(\)\(64bit\)$", run(elfdeps, "--requires", library)))
        expected = {*libraries, "glibc >= 2.28", "libc.so.6(GLIBC_2.28)(64bit)"}
        self.assertLessEqual(expected, set(self.rpm("--requires")))

    def test_the_rpm_runs_ldconfig_and_keeps_the_service_scripts(self):
        for script, text in {
            "POSTTRANS": "ldconfig",
            "POSTUN": "ldconfig",
            "POSTIN": "service restart",
            "PREUN": "service uninstall",
        }.items():
            self.assertIn(text, "\n".join(self.rpm("--queryformat", f"%{{{script}}}")))

    def test_the_rpm_leaves_the_systems_folders_alone(self):
        """RHEL has them with another mode, and would refuse the package for the conflict."""
        self.assertFalse({"/usr", "/usr/bin", "/usr/lib64"} & set(self.rpm("--list")))

    def test_the_deb(self):
        self.assertEqual(self.deb("--field", "Architecture"), self.arch)
        self.assertEqual(self.deb("--field", "Depends"), "libc6 (>= 2.28), passwd")
        version = self.deb("--field", "Version")
        self.assertEqual(self.deb("--info", "shlibs"), f"libchubby 1 chubby (>= {version})")
        self.assertEqual(self.deb("--info", "triggers"), "activate-noawait ldconfig")

    def test_the_wheel(self):
        tag = f"py3-none-manylinux_2_28_{MACHINES[self.arch]}"
        with zipfile.ZipFile(package(f"*-{tag}.whl")) as wheel:
            (name,) = (each for each in wheel.namelist() if each.endswith("/WHEEL"))
            self.assertIn(f"Tag: {tag}\n", wheel.read(name).decode())


class Arm64(Amd64):
    arch = "arm64"
    elf_machine = "AArch64"

    def test_programs_fit_pages_of_64_kib(self):
        """RHEL 8 has those on arm64."""
        root = self.unpacked_rpm()
        for program in "bin/chubby", "lib64/libchubby.so.1":
            headers = run("readelf", "--wide", "--program-headers", root / "usr" / program)
            self.assertEqual(set(re.findall(r"(?m)^ +LOAD .* (\w+)$", headers)), {"0x10000"})
