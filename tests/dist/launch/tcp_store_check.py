"""Checks Wick's store against PyTorch's TCPStore, in both directions. The argument is the built launch_probe."""

import socket
import subprocess
import sys
import threading
from datetime import timedelta

from torch.distributed import DistStoreError, TCPStore

HOST = "127.0.0.1"
TIMEOUT = timedelta(seconds=60)


def probe(*arguments):
    return subprocess.Popen(
        [sys.argv[1], *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    )


def pytorch_server(use_libuv):
    """Left to itself, it would listen on every interface."""
    listener = socket.create_server((HOST, 0))
    port = listener.getsockname()[1]
    return TCPStore(
        HOST, port, is_master=True, timeout=TIMEOUT, master_listen_fd=listener.detach(), use_libuv=use_libuv
    )


def check_wicks_client(server):
    with probe("call", str(server.port)) as client:

        def call(line):
            client.stdin.write(line + "\n")
            return client.stdout.readline().strip()

        long_value = "x" * 3_000_000
        assert call(f"set long {long_value}") == "done"
        assert server.get("probe/long") == long_value.encode()
        assert call("get long 0") == long_value
        assert call("get late 0") == "nothing"
        assert call("get late 0.05") == "nothing"
        threading.Timer(0.1, server.set, ["probe/late", "here"]).start()
        assert call("get late 60") == "here"
        assert [call("set_once cause first"), call("set_once cause second")] == ["first", "first"]
        assert server.add("probe/count", 2**40) == 2**40
        assert call("add count -1") == str(2**40 - 1)
    assert client.returncode == 0


def transcript(port):
    """What PyTorch's client gets from a server, for each query that Wick serves."""
    store, other = (TCPStore(HOST, port, timeout=TIMEOUT) for _ in range(2))
    keys_before = store.num_keys()
    said = [store.set("a", b"\0\xff" * 500_000), store.get("a"), store.set("a", ""), store.get("a")]
    said += [store.add("n", 5), store.add("n", -8), store.get("n")]
    said += [store.compare_set("c", *pair) for pair in [("x", "1"), ("", "2"), ("", "3"), ("2", "4")]]
    said += [store.append("log", "ab"), store.append("log", "cd"), store.get("log")]
    said += [store.multi_set(["p", "q"], ["1", "22"]), store.multi_get(["q", "p", "log"])]
    said += [store.check(["p", "q"]), store.check(["p", "absent"]), other.wait(["p", "q"])]
    said += [store.delete_key("p"), store.delete_key("p"), store.num_keys() - keys_before]
    try:
        store.wait(["q", "absent"], timedelta(milliseconds=50))
    except DistStoreError:
        said.append("timed out")
    return [*said, other.set("absent", "now"), store.get("absent")]


def main():
    for use_libuv in (True, False):
        check_wicks_client(pytorch_server(use_libuv))
    reference = pytorch_server(use_libuv=True)
    with probe("serve") as server:
        assert transcript(int(server.stdout.readline())) == transcript(reference.port)
    assert server.returncode == 0
    print("Wick's client works with both of PyTorch's servers, and its server answers as PyTorch's does")


if __name__ == "__main__":
    main()
