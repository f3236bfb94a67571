"""A PLC with a blast queue, written from docs/protocol.md. It has no encoder and no duty limit.

It scans every 2 ms, and prints a JSON line whenever its 32 valves change.
"""

import asyncio
import time

from modbus_device import print_json, run_server

SLOT_COUNT, VALVE_COUNT, STATUS_ADDRESS = 64, 32, 128
FIRED, LATE, REFUSED = 0, 1, 3


def has_reached(counter, target):
    return (counter - target) % 2**32 < 2**31


class Plc:
    def __init__(self):
        self.request, self.status = [0] * STATUS_ADDRESS, [0] * 33
        self.valves, self.last_request_id = None, (0, 0)
        # The 32-bit microsecond clock wraps 2 s after startup.
        self.clock_origin_us = time.monotonic_ns() // 1000 + 2_000_000
        self.start_session(session=0, sequence=0, watchdog_us=0, now=0)
        self.live = False

    def start_session(self, session, sequence, watchdog_us, now):
        self.session, self.sequence, self.watchdog_us = session, sequence, watchdog_us
        self.live, self.air, self.lease = True, False, now + watchdog_us
        self.blasts, self.reports, self.next_blast, self.first_report = [], [], 0, 0

    def count_free_slots(self):
        return SLOT_COUNT - len(self.blasts) - len(self.reports)

    def handle_poll(self, words, now):
        def read_u32(offset):
            return words[offset] << 16 | words[offset + 1]

        max_lease = now + self.watchdog_us
        self.sequence, self.air = words[3], bool(words[6] & 1)
        self.lease = max_lease if has_reached(read_u32(4), max_lease) else read_u32(4)
        del self.reports[: (words[8] - self.first_report) % 2**16]
        self.first_report = words[8]
        for index in range((self.next_blast - words[9]) % 2**16, words[10]):
            if self.count_free_slots():
                offset = 11 + 8 * index
                valves = range(words[offset] >> 8, (words[offset] & 255) + 1)
                edges = {
                    "open": read_u32(offset + 1),
                    "last": read_u32(offset + 3),
                    "close": read_u32(offset + 5),
                }
                self.blasts.append({"id": self.next_blast, "valves": valves, "on": False} | edges)
                self.next_blast = (self.next_blast + 1) % 2**16

    def update_valves(self, now):
        valves = [False] * VALVE_COUNT
        for blast in list(self.blasts):
            blast["on"] |= has_reached(now, blast["open"]) and has_reached(blast["last"], now)
            if not (self.live and self.air):
                outcome = REFUSED
            elif has_reached(now, blast["close" if blast["on"] else "last"]):
                outcome = FIRED if blast["on"] else LATE
            else:
                for valve in blast["valves"]:
                    valves[valve] |= blast["on"]
                continue
            self.blasts.remove(blast)
            self.reports.append(outcome << 12 | blast["id"] & 0xFFF)
        if valves != self.valves:
            self.valves = valves
            print_json(time=time.time(), address=0, coils=valves)

    def run_scan(self):
        now = (time.monotonic_ns() // 1000 - self.clock_origin_us) % 2**32
        self.live &= not has_reached(now, self.lease)
        words = self.request
        kind, _, session, sequence = words[:4]
        length = 11 + 8 * words[10] if kind == 2 else 9
        is_new = (session, sequence) != self.last_request_id and words[length] == sequence
        if is_new and kind == 1 and session != self.session:
            self.start_session(session, sequence, 1000 * words[5], now)
        elif is_new and kind == 2 and self.live and session == self.session:
            if 0 < (sequence - self.sequence) % 2**16 < 2**15:
                self.handle_poll(words, now)
        self.update_valves(now)
        if is_new:
            self.last_request_id, reports = (session, sequence), self.reports[:12]
            live = int(self.live and session == self.session)
            header = [
                3,
                1,
                session,
                sequence,
                live,
                VALVE_COUNT,
                now >> 16,
                now & 0xFFFF,
                *[0] * 7,
                0b1111,
            ]
            queue = [self.next_blast, self.count_free_slots(), self.first_report, len(reports)]
            self.status = [*header, *queue, *reports, *[0] * (12 - len(reports)), sequence]


plc = Plc()


async def handle_request(_function, _start, address, _count, registers, values):
    if values is None:
        registers[STATUS_ADDRESS : STATUS_ADDRESS + 33] = plc.status
    else:
        plc.request[address : address + len(values)] = values


async def main():
    server = asyncio.create_task(run_server(handle_request))
    await asyncio.sleep(0.05)
    while not server.done():
        plc.run_scan()
        await asyncio.sleep(0.001)


asyncio.run(main())
