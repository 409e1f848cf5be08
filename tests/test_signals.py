"""A signal terminates a command even inside a kernel that never returns, and leaves no files behind."""

import signal
import subprocess
import sys

import pytest

import slicewave as sw

BLOCKING_SOLVER = """
import ctypes
import numba

usleep = ctypes.CDLL(None).usleep
usleep.argtypes = [ctypes.c_uint]

@numba.njit("void(int64)", nogil=True)
def sleep_ms(milliseconds):
    for _ in range(milliseconds):
        usleep(1000)

class BlockingSolver:
    def place(self, state, request):
        print("placing", flush=True)
        sleep_ms(10**9)
"""


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_inside_kernel_ends_command_and_frees_output_directory(tmp_path, signal_number):
    (tmp_path / "blocking.py").write_text(BLOCKING_SOLVER)
    output_directory = tmp_path / "out"
    command = [sys.executable, "-m", "slicewave", "place", "bteurope", "--solver", "blocking:BlockingSolver"]
    with subprocess.Popen(
        [*command, "--out", output_directory], cwd=tmp_path, stdout=subprocess.PIPE
    ) as process:
        try:
            assert process.stdout.readline() == b"placing\n"
            with pytest.raises(sw.InputError, match="another run is saving here"):
                sw.place("bteurope", solver="grc", count=1, out=output_directory, force=True)
            process.send_signal(signal_number)
            exit_status = process.wait(30)
        finally:
            process.kill()
    expected = (-signal_number, True) if signal_number == signal.SIGKILL else (128 + signal_number, False)
    assert (exit_status, output_directory.exists()) == expected
    sw.place("bteurope", solver="grc", count=1, out=output_directory)
    assert list(output_directory.glob(".*")) == []
