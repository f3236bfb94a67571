"""read_counts.py PORT

Reads the lot's counts, the alarm and the sensitivity from the PLC server with pymodbus.
"""

import json
import sys

from pymodbus.client import ModbusTcpClient

with ModbusTcpClient("127.0.0.1", port=int(sys.argv[1])) as client:
    words = client.read_input_registers(20, count=8).registers
    counts = client.convert_from_registers(words, client.DATATYPE.UINT32)
    counts += client.read_input_registers(56, count=3).registers
names = "kernels accepted rejected missed alarm unacknowledged sensitivity".split()
print(json.dumps(dict(zip(names, counts, strict=True))))
