"""Processor features that numba does not expose: the denormal mode, atomic counters and pauses."""

from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

# numba's annotations count the typing context among the arguments of a call.
intrinsic: Any = extending.intrinsic

IS_X86 = binding.get_process_triple().startswith("x86_64")

# About how long a turn of a loop with `relax` takes.
SPIN_NANOSECONDS = 20.0 if IS_X86 else 0.5

_MODE = ir.IntType(32)
_FLUSH_BITS = 0x8040  # MXCSR's flush-to-zero and denormals-are-zero


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of one of LLVM's own functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _mxcsr(builder: Any, instruction: str, value: Any) -> Any:
    """Load or store x86's floating-point mode. Other processors' modes are left alone."""
    slot = cgutils.alloca_once_value(builder, value)
    if IS_X86:
        pointer = builder.bitcast(slot, cgutils.voidptr_t)
        call_llvm(builder, f"llvm.x86.sse.{instruction}", ir.VoidType(), pointer)
    return builder.load(slot)


@intrinsic
def flush_denormals(_: Any) -> Any:
    """Make this thread treat denormals as zero, and return the mode for `restore_mode`.

    The weights of idle neurons decay into denormals, on which x86 can be a hundred times slower.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mode = _mxcsr(builder, "stmxcsr", _MODE(0))
        _mxcsr(builder, "ldmxcsr", builder.or_(mode, _MODE(_FLUSH_BITS)))
        return mode

    return types.int32(), generate


@intrinsic
def restore_mode(_: Any, mode: Any) -> Any:
    """Undo `flush_denormals`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _mxcsr(builder, "ldmxcsr", values[0])

    return types.int32(types.int32), generate


@intrinsic
def relax(_: Any) -> Any:
    """Leave the core to its other thread for a moment. A loop that waits should call this."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if IS_X86:
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())
        return context.get_dummy_value()

    return types.void(), generate


@intrinsic
def increment(_: Any, counter: Any) -> Any:
    """Add one to the int64 counter[0] atomically, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", pointer, ir.IntType(64)(1), "acq_rel")

    return types.int64(counter), generate


@intrinsic
def raise_to(_: Any, counter: Any, least: Any) -> Any:
    """Raise counter[0] atomically to at least `least`, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("max", pointer, values[1], "acq_rel")

    return types.int64(counter, types.int64), generate


@intrinsic
def observe(_: Any, counter: Any) -> Any:
    """Return counter[0], and see all that other threads wrote before they changed it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.make_array(counter)(context, builder, values[0]).data
        return builder.load_atomic(pointer, "acquire", 8)

    return types.int64(counter), generate
