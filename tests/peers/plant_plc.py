"""plant_plc.py PORT MAP.csv: simulates a plant PLC that uses only the published register map.

Asserts on each step, and prints the final values of the input registers.
"""

import csv
import json
import sys
import time

from pymodbus.client import ModbusTcpClient

STOPPED, EXECUTE, ABORTED, HELD = 2, 6, 9, 11
DONE, REFUSED, UNKNOWN = 1, 2, 3

with open(sys.argv[2]) as file:
    tags = {(row["table"], row["name"]): row for row in csv.DictReader(file)}
client = ModbusTcpClient("127.0.0.1", port=int(sys.argv[1]))
assert client.connect()


def get_tag_number(table, name):
    return int(tags[table, name]["number"])


def read_snapshot():
    words = client.read_input_registers(0, count=100).registers
    values = {}
    for (table, name), tag in tags.items():
        if table == "input":
            tag_words = words[int(tag["number"]) :]
            text = b"".join(word.to_bytes(2) for word in tag_words[:16]).rstrip(b"\0")
            decoded_by_type = {
                "u16": tag_words[0],
                "u32": tag_words[0] << 16 | tag_words[1],
                "text32": text.decode("latin1"),
            }
            values[name] = decoded_by_type[tag["type"]]
    assert values["kernels"] == values["accepted"] + values["rejected"] + values["missed"]
    return values


def write_holding(name, words):
    assert not client.write_registers(get_tag_number("holding", name), words).isError()


def wait_until(predicate, send_heartbeat=True):
    for _ in range(1500):
        if send_heartbeat:
            write_holding("plc_heartbeat", [time.monotonic_ns() // 1_000_000 % 65536])
        if predicate(values := read_snapshot()):
            return values
        time.sleep(0.01)
    raise TimeoutError(values)


def send_command(name, argument=0, expected_result=DONE):
    command_id = read_snapshot()["command_ack"] + 1
    write_holding("command", [get_tag_number("command", name) if isinstance(name, str) else name])
    write_holding("argument", [argument])
    write_holding("command_id", [command_id >> 16, command_id & 0xFFFF])
    values = wait_until(lambda values: values["command_ack"] == command_id)
    assert values["command_result"] == expected_result, (name, values)
    return values


initial = wait_until(lambda values: values["plc_heartbeat_echo"] != 0)
assert (initial["test_pattern"], initial["map_version"], initial["state"]) == (
    0x12345678,
    1,
    STOPPED,
)
wait_until(lambda values: values["heartbeat"] != initial["heartbeat"])

# A stale command from before a restart is not executed.
write_holding("command", [get_tag_number("command", "start")])
write_holding("command_id", [0, 1])
time.sleep(0.1)
assert read_snapshot()["state"] == STOPPED

send_command(77, expected_result=UNKNOWN)
send_command("select_recipe", 5, expected_result=REFUSED)
selected = send_command("select_recipe", 1)
assert (selected["recipe"], selected["recipe_name"]) == (1, "keep-the-mouldy")
write_holding("next_lot", [0x4C2D, 0x3432, 0x3700])
assert send_command("new_lot")["lot"] == "L-427"

send_command("start")
running = wait_until(lambda values: values["kernels"] > 100 and values["product_ok"])
assert running["state"] == EXECUTE and running["rejected"] > 2 * running["accepted"]
send_command("select_recipe", 0, expected_result=REFUSED)

# Reading one word of a 32-bit value latches the other word.
high_word = client.read_input_registers(get_tag_number("input", "kernels"), count=1).registers[0]
later = wait_until(lambda values: values["kernels"] > running["kernels"] + 60)
assert high_word == 0
low_word = client.read_input_registers(get_tag_number("input", "kernels") + 1, count=1).registers[0]
assert low_word >= later["kernels"], "an intervening 32-bit read clears the latch"
time.sleep(0.3)
client.read_input_registers(get_tag_number("input", "kernels"), count=1)
client.read_input_registers(get_tag_number("input", "kernels"), count=1)
time.sleep(0.3)
latched_low_word = client.read_input_registers(
    get_tag_number("input", "kernels") + 1, count=1
).registers[0]
assert low_word < latched_low_word < read_snapshot()["kernels"] - 20

assert send_command("hold")["feed_permit"] == 0
assert wait_until(lambda values: values["state"] == HELD)["cause"] == get_tag_number(
    "cause", "hold_command"
)
send_command("select_recipe", 0)
before = send_command("unhold")
after = wait_until(lambda values: values["kernels"] > before["kernels"] + 100)
assert after["accepted"] - before["accepted"] > 2 * (after["rejected"] - before["rejected"])
assert after["missed"] == after["unsorted_mm"] == 0

fault = wait_until(lambda values: values["state"] == ABORTED, send_heartbeat=False)
assert fault["cause"] == get_tag_number("cause", "plc_heartbeat")
assert fault["feed_permit"] == fault["product_ok"] == 0
send_command("start", expected_result=REFUSED)
wait_until(lambda values: values["trouble"] == 0)
assert send_command("clear")["state"] == STOPPED
print(json.dumps(wait_until(lambda values: values["belt_empty"])))
