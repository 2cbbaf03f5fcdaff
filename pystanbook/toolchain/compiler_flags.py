"""The make options of the managed toolchain. docs/performance.md gives the reasons for them.

No flag changes arithmetic or disables a check in Stan or Eigen. Paths are relative to CmdStan's
directory, because make does not support the spaces that a home directory's path may contain.
"""

import platform
from pathlib import Path

# Each source is compiled once, at install time, to NAME.o. Its bytes are part of the toolchain's
# cache key, so any edit makes every user reinstall.
HEADER_SOURCE, HEADER_OBJECT = Path(__file__).with_name("common.stan"), "common_header"
OUTPUT_SOURCE, OUTPUT_OBJECT = Path(__file__).with_name("quick_output.cpp"), "quick_output"
INCLUDE_HEADER_FLAGS = f"-include-pch {HEADER_OBJECT}.o -Xclang -fno-validate-pch"
# Above this number of output variables, clang's optimization time grows superlinearly.
LARGE_PROGRAM_THRESHOLD = 25
# std::vector<vari_base*>::_M_realloc_append, the slow path of appending to the autodiff tape.
_REALLOC_SYMBOL = "_ZNSt6vectorIPN4stan4math9vari_baseESaIS3_EE17_M_realloc_appendIJS3_EEEvDpOT_"

COMMON_MAKE_OPTIONS = {
    # Outside a recipe, make would run the compiler four times to detect these values.
    "CXX": "$(if $@,../clang++,echo 23.1.)",
    "CXX_TYPE": "clang",
    "ARM64": str(platform.machine() in ("aarch64", "arm64")).lower(),
    "TBB_INC": "../../include",
    "TBB_LIB": "../../lib",
    "LDFLAGS_TBB_RPATH": "",  # clang's own configuration adds the absolute rpath
    "LDLIBS": f"{OUTPUT_OBJECT}.o",
    "PRECOMPILED_HEADERS": "false",  # CmdStan's header; HEADER_OBJECT is a superset of it
    "O": "2",
    # Clang's default inlining leaves a call and a stalled copy in every autodiff operation.
    "CXXFLAGS_OPTIM": f"-w -fno-math-errno -mllvm -force-attribute={_REALLOC_SYMBOL}:noinline "
    "-mllvm -locally-hot-callsite-threshold=3000 -mllvm -hot-callsite-rel-freq=4",
}

# For each clang response file, the symbols of the model's methods that it leaves unoptimized.
# log_prob_impl's first template argument (ILb1 or ILb0) is propto: whether constants are dropped.
_COLD_METHODS = "param_names|get_dims|sizedtypes|transform_inits_impl|unconstrain_array_impl"
UNOPTIMIZED_SYMBOL_PATTERNS = {
    "seldom_run": _COLD_METHODS + "|log_prob_implILb1(?!.*var_value)|log_prob_implILb0.*var_value",
    "no_gradient": _COLD_METHODS + "|log_prob_impl(?!ILb1.*var_value)|write_array_impl",
}


def get_make_options(*, is_large: bool, threads: bool) -> dict[str, str]:
    flags = "@no_gradient -fno-slp-vectorize -mllvm -disable-lsr" if is_large else "@seldom_run"
    if not threads:  # the precompiled header's autodiff tape is not thread-local
        flags += f" {INCLUDE_HEADER_FLAGS}"
    return COMMON_MAKE_OPTIONS | {"CXXFLAGS_PROGRAM": flags}
