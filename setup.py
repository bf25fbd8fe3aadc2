# SPDX-License-Identifier: MIT
"""For `pip install .`: the Python package, with its own copy of libbts."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import Distribution, setup  # type: ignore
from setuptools.command.build_py import build_py  # type: ignore

ROOT = Path(__file__).resolve().parent


class BuildWithLibrary(build_py):  # type: ignore
    """Builds libbts, unless $BTS_BUILD_DIR names a build that has it."""

    def run(self) -> None:
        super().run()
        with tempfile.TemporaryDirectory() as scratch:
            build = os.environ.get("BTS_BUILD_DIR", scratch)
            if build == scratch:
                subprocess.run(["cmake", "-S", str(ROOT), "-B", build, "-DBTS_BUILD_TOOL=OFF",
                                "-DBTS_BUILD_TESTS=OFF", "-DBTS_WERROR=OFF"], check=True)
                subprocess.run(["cmake", "--build", build, "--target", "bts", "--parallel",
                                str(os.cpu_count())], check=True)
            shutil.copy(Path(build, "lib/libbts.so.0"), Path(self.build_lib, "btstrace"))


class NativeDistribution(Distribution):  # type: ignore
    def has_ext_modules(self) -> bool:
        return True


setup(
    name="btstrace",
    version=re.findall(r"btstrace VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0],
    description="Reads the branches that a program took",
    license="MIT",
    python_requires=">=3.10",
    packages=["btstrace"],
    package_dir={"": "python"},
    package_data={"btstrace": ["py.typed"]},
    cmdclass={"build_py": BuildWithLibrary},
    distclass=NativeDistribution,
    options={"build": {"build_base": "build-python"}},
)
