"""Configures the lit tests. Run them from the top folder, after a build:

    /usr/lib/llvm-22/bin/lit -sv build/test                 # all of them
    /usr/lib/llvm-22/bin/lit -sv build/test --filter REGEX  # some, by path

RUN lines find `plait`, `plait-opt`, `python` and LLVM's tools (FileCheck, not,
count, split-file) on the path. `%python` imports this build's `plait`, `%cc`
and `%cxx` are the compilers, and `%root`, `%build` and `%llvm` are the top
folders of the source, the build and LLVM. `%status COMMAND` prints what the
command prints, errors too, and then `status N`. `REQUIRES: avx2` and `REQUIRES:
avx512` select hosts that can run such code. `UNSUPPORTED: sanitized` marks a
test that loads or links the libraries into a program of another build.
"""

import os
import platform
from pathlib import Path

import lit.formats

tests = Path(__file__).parent
build = Path(config.plait_build_dir)

config.name = "plait"
config.test_format = lit.formats.ShTest()
config.suffixes = [".plait", ".onnxtxt", ".test"]
config.excludes = ["Inputs", "python", "unit"]
config.test_source_root = str(tests)
config.test_exec_root = str(build / "test")

config.environment["PATH"] = os.pathsep.join(
    [
        str(build / "bin"),
        str(Path(config.python).parent),
        config.llvm_tools_dir,
        config.environment["PATH"],
    ]
)
config.environment["PYTHONPATH"] = str(build / "python")
config.environment["PLAIT_CACHE"] = str(build / "test" / "cache")

config.substitutions += [
    ("%status", f"{config.python} {tests}/utils/Inputs/status.py"),
    ("%python", config.python),
    ("%cc", config.c_compiler),
    ("%cxx", config.cxx_compiler),
    ("%build", str(build)),
    ("%llvm", config.llvm_dir),
    ("%root", str(tests.parent)),
]

for variable in ["ASAN_OPTIONS", "UBSAN_OPTIONS"]:
    config.environment[variable] = os.environ.get(variable, "")
if config.has_fuzzer:
    config.available_features.add("fuzzer")
if config.is_sanitized:
    config.available_features.add("sanitized")

cpu_flags = Path("/proc/cpuinfo").read_text().split()
config.available_features.add(platform.machine())
for feature, flag in [("avx2", "avx2"), ("avx512", "avx512vl")]:
    if flag in cpu_flags:
        config.available_features.add(feature)
