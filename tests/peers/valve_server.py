"""Remote I/O with 64 coils, which prints a JSON line for each write that it applies.

An integer on standard input sets the discrete inputs, as a bit mask.
"""

import asyncio
import time

from modbus_device import print_json, run_server

inputs = [0b1111]


async def handle_request(function, _start, address, _count, registers, values):
    if function == 2:
        registers[0] = inputs[-1]
    if values is not None and function in (5, 15):
        print_json(time=time.time(), address=address, coils=[bool(value) for value in values])


asyncio.run(run_server(handle_request, lambda line: inputs.append(int(line))))
