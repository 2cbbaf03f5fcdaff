"""Build, at install time, the artifacts that all builds with the managed toolchain share."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from pystanbook.toolchain import compiler_flags, stanc

_SOURCE_NAME = "common.stan"  # in the job's scratch directory
# Any use of the constructor makes clang instantiate the entire model class.
_INSTANTIATE_MODEL = (
    "inline void* use(stan::io::var_context& c) { return new common_namespace::common(c); }"
)


def build_shared_artifacts(cmdstan: Path, make: str) -> None:
    """Write the output object, the precompiled header and the response files into `cmdstan`."""
    _remove_boost_initializers(cmdstan)
    output_code = compiler_flags.OUTPUT_SOURCE.read_text()
    _compile_object(cmdstan, make, compiler_flags.OUTPUT_OBJECT, output_code)
    _precompile_header(cmdstan, make)
    _write_response_files(cmdstan, make)


def _compile_object(cmdstan: Path, make: str, name: str, code: str, flags: str = "") -> Path:
    (cmdstan / f"{name}.hpp").write_text(code)
    options = compiler_flags.COMMON_MAKE_OPTIONS | {"CXXFLAGS_PROGRAM": flags}
    assignments = [f"{key}={value}" for key, value in options.items()]
    command = [make, "-s", *assignments, f"{name}.o"]
    process = subprocess.run(command, cwd=cmdstan, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(process.stderr)
    return cmdstan / f"{name}.o"


def _translate_source(cmdstan: Path, model_name: str) -> str:
    command = [f"{cmdstan}/bin/stanc", f"--name={model_name}", "--print-cpp", _SOURCE_NAME]
    return subprocess.check_output(command, text=True)


def _precompile_header(cmdstan: Path, make: str) -> None:
    shutil.copyfile(compiler_flags.HEADER_SOURCE, _SOURCE_NAME)
    # The entry points that follow the class would collide with those of a user's program.
    model_class = _translate_source(cmdstan, "common").partition("using stan_model =")[0]
    flags = "-Xclang -emit-pch -fpch-instantiate-templates"
    code = model_class + _INSTANTIATE_MODEL
    _compile_object(cmdstan, make, compiler_flags.HEADER_OBJECT, code, flags)


def _write_response_files(cmdstan: Path, make: str) -> None:
    """Write the clang response files that disable optimization of rarely called methods."""
    # All programs get the same model name, so an empty program's method symbols are everyone's.
    model_name = stanc.OPTIONS["name"]
    Path(_SOURCE_NAME).write_text("model {}")
    code = _translate_source(cmdstan, model_name)
    flags = f"{compiler_flags.INCLUDE_HEADER_FLAGS} -O0 -S -emit-llvm"
    llvm_ir = _compile_object(cmdstan, make, "methods", code, flags).read_text()
    symbols = re.findall(rf"(?m)^define .*@(_ZNK\d+{model_name}_namespace\w+)", llvm_ir)
    for filename, pattern in compiler_flags.UNOPTIMIZED_SYMBOL_PATTERNS.items():
        lines = [
            f"-mllvm -force-attribute={symbol}:{attribute}\n"
            for symbol in symbols
            if re.search(pattern, symbol)
            for attribute in ("optnone", "noinline")
        ]
        (cmdstan / filename).write_text("".join(lines))


def _remove_boost_initializers(cmdstan: Path) -> None:
    """Remove Boost's start-up calls to its special functions, which every build would compile.

    The calls make initialization of static tables thread-safe, which C++11 guarantees anyway.
    """
    initializer_call = b" initializer.force_instantiate();"
    for header in cmdstan.glob("stan/lib/stan_math/lib/boost_*/boost/math/special_*/**/*.hpp"):
        content = header.read_bytes()
        if initializer_call in content:
            mtime_ns = header.stat().st_mtime_ns
            header.write_bytes(content.replace(initializer_call, b""))
            os.utime(header, ns=(mtime_ns, mtime_ns))  # or make would rebuild CmdStan's main.o
