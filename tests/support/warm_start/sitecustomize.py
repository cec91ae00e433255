"""Python imports this as it starts. If it is starting one of the warm programs, the waiting copy runs instead."""

import os
import sys


def _connect(program):
    import fcntl
    import socket

    address = os.path.join(os.environ["WARM_START_FOLDER"], program)  # noqa: PTH118 - pathlib is slow to import
    with open(f"{address}.lock", "w") as lock:  # noqa: PTH123
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.access(address, os.F_OK):
            _start_server(program, address)
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    return connection


def _start_server(program, address):
    import socket
    import subprocess

    listener = socket.create_server(address, family=socket.AF_UNIX)
    # The server must not keep the settings of whichever test happens to start it.
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("DBT_", "DQ_"))}
    with listener, open(f"{address}.log", "w") as log:  # noqa: PTH123
        subprocess.Popen(
            [sys.executable, "-m", "warm_server", program],
            stdin=listener,
            stdout=log,
            stderr=log,
            cwd=os.environ["WARM_START_FOLDER"],
            env=variables,
            start_new_session=True,
        )


def _hand_over(program):
    import marshal
    import signal
    import socket

    connection = _connect(program)
    socket.send_fds(connection, [b"."], [0, 1, 2])
    connection.sendall(marshal.dumps((sys.orig_argv[1:], dict(os.environ), os.getcwd())))  # noqa: PTH109
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: connection.send(bytes([received])))
    status = marshal.loads(connection.recv(16))
    if status < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    os._exit(status)


_program = "".join(sys.orig_argv[1:2]).rpartition("/")[2]
if _program in os.environ.get("WARM_START_PROGRAMS", "").split():
    _hand_over(_program)
