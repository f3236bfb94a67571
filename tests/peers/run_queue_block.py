"""Usage: run_queue_block.py BLOCK.st

Prints, as JSON, the static findings on the block and its outputs in each scenario. A scenario is
100 scans of 1 ms, driven by a host written from docs/protocol.md. The encoder advances 10 counts
per scan. If `wrap_scan` is set, the clock and the encoder pass 2**32 in that scan.
"""

import json
import sys
from pathlib import Path

from structured_text import FunctionBlock, Instance

SCAN_US, COUNTS_PER_SCAN, SCAN_COUNT = 1000, 10, 100
SESSION, STATUS_ADDRESS = 7, 128
WATCHDOG_MS, STALL_MS, DELAY_SCANS = 20, 5, 2
# The last poll requests a lease longer than the watchdog, which the block must shorten.
LAST_POLL_SCAN = 70
# Blast N uses valve N. The values are scans: sent, open, last chance, close. Blast 2 is sent late.
BLASTS = [(2, 10, 12, 15), (20, 30, 32, 35), (40, 32, 34, 45), (42, 50, 52, 60)]
# The 16-bit sequence number, blast id and report count all wrap in every scenario.
FIRST_SEQUENCE, FIRST_BLAST_ID = 2**16 - 25, 2**16 - 2
# None, then: between blasts, and within a blast's lead, start delay, pulse and end delay; within
# the late blast; and within the last lease.
WRAP_SCANS = [None, 18, 25, 31, 33, 36, 39, 80]


def split_words(value: int) -> list[int]:
    return list(divmod(value % 2**32, 2**16))


def run_scenario(block: FunctionBlock, bits: int, by_encoder: bool, wrap_scan: int | None) -> dict:
    instance = Instance(block, bits)
    variables = instance.variables
    registers = variables["REGISTERS"]
    origin = -1000 if wrap_scan is None else wrap_scan

    def get_clock(scan: int) -> int:
        return (scan - origin) * SCAN_US % 2**32

    def get_encoder(scan: int) -> int:
        return (scan - origin) * COUNTS_PER_SCAN % 2**32

    def build_poll(scan: int, sequence: int, report_count: int) -> list[int]:
        lease_scans = 500 if scan == LAST_POLL_SCAN else 10
        # Every blast is repeated in every later poll, and must be taken only once.
        sent = [blast for blast in BLASTS if blast[0] <= scan]
        words = [2, 1, SESSION, sequence, *split_words(get_clock(scan + lease_scans)), 0b111]
        words += [0xFFFF, (FIRST_BLAST_ID + report_count) % 2**16, FIRST_BLAST_ID, len(sent)]
        get_position = get_encoder if by_encoder else get_clock
        for valve, (_, *edges) in enumerate(sent):
            words.append(valve << 8 | valve)
            words += [word for edge in edges for word in split_words(get_position(edge))]
            words.append(DELAY_SCANS * SCAN_US // 10)
        return words

    open_scans: list[list[int]] = [[] for _ in BLASTS]
    feed_scans, reports = [], []
    for scan in range(SCAN_COUNT):
        sequence = (FIRST_SEQUENCE + scan) % 2**16
        if scan == 0:
            request = [1, 1, SESSION, sequence, int(by_encoder), WATCHDOG_MS, 500, 100, STALL_MS]
        elif scan <= LAST_POLL_SCAN:
            request = build_poll(scan, sequence, len(reports))
        registers[: len(request) + 1] = [*request, request[3]]
        instance.run_scan(NowUs=get_clock(scan), Encoder=get_encoder(scan))
        if scan == 0:
            # Equivalent to a session that has already fired and reported this many blasts.
            variables["NEXTBLAST"] = variables["FIRSTREPORT"] = FIRST_BLAST_ID
        elif scan <= LAST_POLL_SCAN:
            reports += registers[
                STATUS_ADDRESS + 20 : STATUS_ADDRESS + 20 + registers[STATUS_ADDRESS + 19]
            ]
        for valve, scans in enumerate(open_scans):
            if variables["VALVE"][valve]:
                scans.append(scan)
        if variables["FEEDPERMIT"]:
            feed_scans.append(scan)
    return {
        "open_scans": open_scans,
        "feed_scans": feed_scans,
        "reports": [
            {"blast": (word - FIRST_BLAST_ID) % 4096, "outcome": word >> 12} for word in reports
        ],
    }


def main() -> None:
    block = FunctionBlock(Path(sys.argv[1]))
    findings = {
        "reserved_names": block.find_reserved_names(),
        "duplicate_names": block.find_duplicate_names(),
        "undeclared_names": block.find_undeclared_names(),
        "unassigned_differences": block.find_unassigned_differences(),
    }
    scenarios = {
        f"bits={bits} by_encoder={by_encoder} wrap_scan={wrap_scan}": run_scenario(
            block, bits, by_encoder, wrap_scan
        )
        for bits in (32, 64)
        for by_encoder in (False, True)
        for wrap_scan in WRAP_SCANS
    }
    print(json.dumps({"findings": findings, "scenarios": scenarios}))


main()
