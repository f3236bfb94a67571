"""Serves a pymodbus device for a test. The command line selects the transport.

tcp PORT     0 selects a free port
rtu BAUD     on a pseudo-terminal, with the transmission delay of that baud rate

The first output line has the address to connect to. The server exits when standard input closes.
"""

import asyncio
import json
import logging
import os
import sys
import threading
import time
import tty

from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice


def print_json(**fields):
    print(json.dumps(fields), flush=True)


def create_device(action):
    def create_bits():
        return [SimData(0, values=[False] * 64, datatype=DataType.BITS)]

    def create_registers():
        return [SimData(0, count=256, values=0, datatype=DataType.REGISTERS)]

    return SimDevice(
        id=1,
        simdata=(create_bits(), create_bits(), create_registers(), create_registers()),
        action=action,
    )


def create_null_modem(baud):
    """Returns the paths of two cross-connected pseudo-terminals."""
    terminal_pairs = [os.openpty(), os.openpty()]

    def forward_bytes(source, sink):
        while data := os.read(source, 4096):
            time.sleep(11 * len(data) / baud)
            os.write(sink, data)

    for (source, terminal), (sink, _) in (terminal_pairs, terminal_pairs[::-1]):
        tty.setraw(terminal)
        threading.Thread(target=forward_bytes, args=(source, sink), daemon=True).start()
    return [os.ttyname(terminal) for _, terminal in terminal_pairs]


async def run_server(action, on_input=None):
    logging.disable(logging.ERROR)  # Tests break its connections on purpose.
    transport, port_or_baud = sys.argv[1], int(sys.argv[2])
    if transport == "tcp":
        server = ModbusTcpServer(create_device(action), address=("127.0.0.1", port_or_baud))
        await server.serve_forever(background=True)
        print_json(address=f"127.0.0.1:{server.transport.sockets[0].getsockname()[1]}")
    else:
        server_path, client_path = create_null_modem(port_or_baud)
        server = ModbusSerialServer(create_device(action), port=server_path, baudrate=port_or_baud)
        await server.serve_forever(background=True)
        print_json(address=client_path)
    while line := await asyncio.to_thread(sys.stdin.readline):
        on_input(line)
