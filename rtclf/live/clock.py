"""A monotonic clock that compiled code can read without the GIL, and that runs while the computer sleeps."""

import ctypes
import sys
import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


class Clock:
    """Calling the C function at `function_address` with (`argument`, `reading_address`) stores two int64.

    The time is the first times `seconds_per_tick`, plus the second in nanoseconds.
    """

    def __init__(self) -> None:
        self._reading = (ctypes.c_int64 * 2)()
        self.reading_address = ctypes.addressof(self._reading)
        if sys.platform == "win32":
            function = ctypes.windll.kernel32.QueryPerformanceCounter  # it ignores a second argument
            ticks_per_second = ctypes.c_int64()
            ctypes.windll.kernel32.QueryPerformanceFrequency(ctypes.byref(ticks_per_second))
            self.argument, self.seconds_per_tick = self.reading_address, 1 / ticks_per_second.value
        else:
            function = ctypes.CDLL(None).clock_gettime
            # CLOCK_MONOTONIC stops during a suspend on Linux, but not on macOS.
            self.argument, self.seconds_per_tick = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC), 1.0
        self.function_address = ctypes.cast(function, ctypes.c_void_p).value

    def read_s(self) -> float:
        """Return the time in seconds."""
        if sys.platform == "win32":
            return time.perf_counter()
        return time.clock_gettime(self.argument)


@intrinsic
def call_clock(typing: Any, function_address: Any, argument: Any, reading_address: Any) -> Any:
    """Call a Clock's function from a kernel."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function_type = ir.FunctionType(ir.IntType(32), [ir.IntType(64)] * 2)
        builder.call(builder.inttoptr(values[0], function_type.as_pointer()), values[1:])
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64), lower
